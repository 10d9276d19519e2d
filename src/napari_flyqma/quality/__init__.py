"""Quality control of the channels: is the stain a stain, and was each image taken as the others were?"""
