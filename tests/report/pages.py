"""Reading a report as its reader would."""

import base64
from xml.etree import ElementTree

from bs4 import BeautifulSoup

from napari_flyqma.report.page import export_report


def read_page(study):
    return BeautifulSoup((study.folder / "report.html").read_text("utf-8"), "html.parser")


def write_page(study):
    export_report(study, study.results)
    return read_page(study)


def words(element):
    return " ".join(element.get_text(" ").split())


def table_after(page, heading):
    """Return the rows of the first table under a heading, each as a mapping."""
    table = page.find(["h3", "summary"], string=heading).find_next("table")
    header = [cell.text for cell in table.select("th")]
    return [
        dict(zip(header, (c.text for c in row.select("td")), strict=True)) for row in table.select("tbody tr")
    ]


def svg_texts(data):
    return ["".join(text.itertext()) for text in ElementTree.fromstring(data).iterfind(".//{*}text")]


def plot_texts(page):
    images = page.select("img[src^='data:image/svg']")
    return [text for image in images for text in svg_texts(base64.b64decode(image["src"].partition(",")[2]))]
