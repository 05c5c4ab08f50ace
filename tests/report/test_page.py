import html
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest

import bayes_smooth as bs

NAME, LEVEL = '<script>document.title="x"</script>', '"><img src=x onerror=alert(1)>'
X = np.linspace(0, 1, 80)
DATA = {NAME: X, "g": [LEVEL, "&amp;"] * 40, "y": np.sin(6 * X) + np.random.default_rng(0).normal(0, 0.3, 80)}
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def page():
    return bs.fit(f"y ~ s(`{NAME}`) + g", DATA).report()


def test_the_page_has_its_sections_stands_alone_and_keeps_text_as_text(page):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    assert re.findall("<h2>(.*)</h2>", page) == ["Summary", "Effects", "Pictures", "Checks", "Comparison", "Methods"]
    assert not {"script", "link", "a", "iframe"} & {tag for tag, _ in tags}
    images = [attributes for tag, attributes in tags if tag == "img"]
    assert len(images) >= 2 and all(set(one) == {"alt", "src"} and one["src"].startswith("data:") for one in images)
    assert html.escape(NAME) in page


@pytest.mark.parametrize(
    "terms, method, phrases",
    [
        ("s(x, k=10)", None, ["6 interior knots", "integrated out by quadrature", "79 observations, after dropping 1"]),
        ("s(x, df=4) + (1|g)", "reml", ["df fixed at 4", "random effect with 2 groups", "(REML)"]),
        ("lo(x, span=0.5)", None, ["tricube kernel and span 0.5", "smoothing bias"]),
        ("lo(x) + g", "gcv", ["local polynomial of degree 1", "generalized cross-validation"]),
    ],
)
def test_the_methods_paragraph_says_what_was_done(terms, method, phrases, tmp_path):
    fit = bs.fit(f"y ~ {terms}", DATA | {"x": np.append(X[1:], np.nan)}, method=method)
    page = fit.report(tmp_path / "page.html", compare=False)
    assert (tmp_path / "page.html").read_text(encoding="utf-8") == page and "<h2>Comparison" not in page
    paragraph = page.partition("<h2>Methods")[2]
    assert [phrase for phrase in phrases if phrase not in paragraph] == []
    assert ("Smoothness was chosen" in paragraph) == (method is not None)


def test_a_path_that_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(bs.SmoothError, match="cannot be written"):
        bs.smooth(X, DATA["y"]).report(tmp_path / "absent" / "page.html", compare=False)


@pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed")
def test_in_a_browser_it_fits_a_phone_and_a_desktop(page, tmp_path):
    frames = "".join(f'<iframe width="{width}" srcdoc="{html.escape(page)}"></iframe>' for width in (360, 1280))
    script = """onload = () => document.body.textContent = JSON.stringify(
        [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
            overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
            drawn: [...page.images].map(image => image.naturalWidth > 0 && image.width > 250),
            titled: page.title == page.querySelector("h1").textContent})))"""
    (tmp_path / "frames.html").write_text(f'<meta charset="utf-8">{frames}<script>{script}</script>', encoding="utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --dump-dom" + " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [BROWSER, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "frames.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    seen = json.loads(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1])
    assert seen == [{"overflow": 0, "drawn": [True] * page.count("<img"), "titled": True}] * 2
