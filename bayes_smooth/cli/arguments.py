"""The commands, their options and their help."""

import argparse
from typing import Any

from bayes_smooth.cli.streams import show
from bayes_smooth.core.arrays import BACKENDS
from bayes_smooth.families import FAMILIES
from bayes_smooth.files.spellings import MARKS, ORDERS

_EXAMPLES = {
    "demo": ["--report demo.html"],
    "fit": [
        'growth.csv "height ~ s(age)" --plot growth.png',
        'heart.xlsx "chd ~ s(age) + lo(sbp) + famhist" --family binomial --save heart.bsm',
        '- "`log ratio` ~ s(range)" --json < lidar.csv',
    ],
    "compare": ['growth.csv "height ~ s(age)" --report growth.html'],
    "predict": ["heart.bsm patients.csv --keep id > risks.csv", 'heart.bsm --term "s(age)" --band simultaneous'],
    "effect": [
        "heart.bsm age heart.csv --reference 40 --contrast ratio --values 50 60 --plot risk.pdf",
        "heart.bsm age --at sbp=130 --at famhist=Absent",
    ],
}


class _Version(argparse.Action):
    """Looks the version up only when asked, since that is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:  # type: ignore[override]
        from importlib.metadata import version

        show(f"bayes-smooth {version('bayes-smooth')}")
        parser.exit()


def parser() -> argparse.ArgumentParser:
    def described(summary: str, *names: str) -> dict[str, Any]:
        examples = "".join(f"\n  bayes-smooth {name} {words}" for name in names for words in _EXAMPLES[name])
        layout = argparse.RawDescriptionHelpFormatter
        return {"description": summary, "epilog": f"examples:{examples}", "formatter_class": layout}

    top = argparse.ArgumentParser("bayes-smooth", **described("Smoothing with honest uncertainty.", *_EXAMPLES))
    top.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = top.add_subparsers(dest="command", required=True)
    demo, fit, compare, predict, effect = (
        commands.add_parser(name, help=summary, **described(summary, name))
        for name, summary in (
            ("demo", "Compare the methods where the true curve is known."),
            ("fit", "Fit a model, and print its summary."),
            ("compare", "Fit a model by each method, and print a table of them."),
            ("predict", "Print a saved model's estimates and bands as CSV."),
            ("effect", "Print the mean response along one predictor of a saved model, as CSV."),
        )
    )
    data = "a CSV, TSV, Excel or Parquet file, a folder of Parquet files, or - for text on standard input"
    for command in (fit, compare):
        command.add_argument("data", help=data)
        command.add_argument("formula", help='such as "y ~ s(x) + g + (1|id)"')
        command.add_argument("--family", default="gaussian", help=f"{', '.join(FAMILIES)} (default: gaussian)")
        command.add_argument("--quantile", type=float, metavar="SHARE", help="fit this quantile, in place of a family")
        command.add_argument("--link", help="a link other than the family's usual one, such as probit")
        command.add_argument("--weights", metavar="COLUMN", help="precision weights, or a proportion's trials")
        command.add_argument("--noise", help="auto allows for correlated, extra and uneven noise; plain does not")
        command.add_argument("--sigma", help='the noise: constant, auto, or a formula for log σ such as "~ s(x)"')
        command.add_argument("--zero", metavar="FORMULA", help='the log odds of an extra zero count, such as "~ 1"')
        for name in ("skew", "tails"):
            command.add_argument(f"--{name}", metavar="FORMULA", help=f"the {name} of the sinh_arcsinh family")
        command.add_argument("--categories", metavar="A,B", help="those of an ordinal response, from the lowest")
        command.add_argument("--ar", metavar="TIME", help='AR(1) errors along a column; within groups, "day|id"')
        command.add_argument("--seed", type=int, default=0, help="for the draws (default: 0)")
        command.add_argument("--backend", choices=BACKENDS, default="auto", help="the array library")
    for command in (fit, compare, effect):
        command.add_argument("--plot", metavar="PICTURE", help="write the figure, as .png, .svg or .pdf")
    for command in (demo, fit, compare):
        command.add_argument("--report", metavar="PAGE.html", help="write a self-contained page")
    compare.add_argument("--methods", metavar="A,B", help="(default: bayes,reml,gcv,cv,loess)")
    fit.add_argument("--method", help="bayes (default), mcmc, nuts, reml, ml, gcv, cv, cp, aic, aicc, bic or plugin")
    fit.add_argument("--select", action="store_true", help="let each smooth shrink to nothing")
    fit.add_argument("--draws", type=int, help="posterior draws, for bayes, mcmc and nuts (default: 4000)")
    fit.add_argument("--chains", type=int, help="for nuts (default: 4)")
    fit.add_argument("--tests", action="store_true", help="also test each term")
    fit.add_argument("--check", action="store_true", help="also run the diagnostics")
    fit.add_argument("--save", metavar="MODEL", help="write the model, for predict")

    for command in (predict, effect):
        command.add_argument("model", help="a file written by fit --save")
        command.add_argument("--level", type=float, default=0.95, help="the band's probability (default: 0.95)")
        command.add_argument("--derivative", type=int, default=0, metavar="ORDER", help="of the curve")
        exclude = "set a term to zero, or all the random effects with the word random; repeatable"
        command.add_argument("--exclude", action="append", metavar="TERM", help=exclude)
    predict.add_argument("data", nargs="?", help=f"{data}; without it, a curve across its range")
    predict.add_argument("--band", default="pointwise", help="pointwise (default), simultaneous or prediction")
    predict.add_argument("--scale", help="response or link (default: response, but link for a term)")
    predict.add_argument("--bias", default="allow", help="allow (default), or ignore for lo()'s classical interval")
    predict.add_argument("--term", help='one centred term, such as "s(age)"')
    answers = predict.add_mutually_exclusive_group()
    answers.add_argument("--times", nargs="+", metavar="TIME", help="a Cox model's survival at these")
    answers.add_argument("--probabilities", action="store_true", help="an ordinal model's, for each category")
    answers.add_argument("--parameter", metavar="NAME", help="one of a family's several, such as zero or sigma")
    answers.add_argument("--quantile", type=float, metavar="SHARE", help="the value with this share of y below it")
    answers.add_argument("--centile", action="store_true", help="that of each row's own response, with its z-score")
    predict.add_argument("--keep", action="append", default=[], metavar="COLUMN", help="copy this column; repeatable")

    effect.add_argument("name", help="the predictor, numeric or a factor")
    effect.add_argument("data", nargs="?", help=f"rows over which to average the other predictors: {data}")
    effect.add_argument("--at", action="append", default=[], metavar="NAME=VALUE", help="hold a predictor; repeatable")
    effect.add_argument("--values", nargs="+", metavar="VALUE", help="of the predictor (default: its range or levels)")
    effect.add_argument("--reference", metavar="VALUE", help="compare with this value of the predictor")
    effect.add_argument("--contrast", default="difference", help="difference (default), ratio or odds_ratio")
    effect.add_argument("--band", default="pointwise", help="pointwise (default) or simultaneous")
    effect.add_argument("--scale", default="response", help="response (default) or link")
    effect.add_argument("--average-slope", action="store_true", help="print only the slope, averaged over the rows")

    for command in (fit, compare, predict, effect):
        command.add_argument("--json", action="store_true", help="print JSON")
        add = command.add_argument_group("reading the data").add_argument
        add("--encoding", default="utf-8-sig", help="of a text file (default: UTF-8, with or without a BOM)")
        add("--delimiter", type=_delimiter, help="one character, or tab (default: found from the header)")
        add("--decimal", choices=MARKS, metavar="MARK", help="the decimal mark, . or , (default: from the values)")
        add("--date-order", choices=ORDERS, help="for dates like 03/04/2020")
        add("--na", action="append", default=[], metavar="TEXT", help="another spelling of missing; repeatable")
        add("--sheet", help="of a workbook (default: the one that has the columns)")
    return top


def _delimiter(text: str) -> str:
    text = "\t" if text in ("tab", "\\t") else text
    if len(text) != 1 or text in '"\r\n':
        raise argparse.ArgumentTypeError("give one character other than a quote, or the word tab")
    return text
