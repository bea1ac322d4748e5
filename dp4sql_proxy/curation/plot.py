"""A bar chart of relative errors, with one bar for each policy."""

from collections.abc import Mapping
from pathlib import Path

from dp4sql_proxy.errors import SetupError

FORMATS = (".png", ".svg", ".pdf")


def require_plotting(path: Path) -> None:
    """So that a long evaluation does not end in a plot that cannot be drawn."""
    from importlib.util import find_spec

    if path.suffix.lower() not in FORMATS or not path.parent.is_dir():
        raise SetupError(
            f"cannot write a plot to {path}", f"Name a {', '.join(FORMATS)} file in a folder that exists."
        )
    if find_spec("matplotlib") is None:
        raise SetupError("plots need matplotlib", "Install it with `pip install matplotlib`.")


def plot_errors(path: Path, errors: Mapping[str, Mapping[str, float | str]], title: str) -> None:
    """For each line of the chart and each policy, `errors` holds a relative error, or words in its place."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch
    from matplotlib.ticker import FuncFormatter

    policies = list(dict.fromkeys(policy for line in errors.values() for policy in line))
    height = 0.8 / len(policies)
    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure(figsize=(9, 1.5 + len(errors) * (0.12 + 0.2 * len(policies))), layout="constrained")
        axes = figure.subplots()
        axes.set_xscale("log")
        for row, line in enumerate(errors.values()):
            for policy, error in line.items():
                place = policies.index(policy)
                y, colour = row - 0.4 + height * (place + 0.5), f"C{place}"
                if isinstance(error, str) or error == 0:
                    where = axes.get_yaxis_transform()
                    axes.text(0.01, y, str(error or 0), transform=where, va="center", color=colour, size=8)
                else:
                    axes.bar_label(
                        axes.barh(y, error, height, color=colour), [percent(error)], padding=3, size=8
                    )
        drawn = [e for line in errors.values() for e in line.values() if not isinstance(e, str) and e]
        axes.set_xlim(min(drawn, default=0.01) / 3, max(drawn, default=1) * 3)
        axes.set_ylim(len(errors) - 0.5, -0.5)
        axes.set_yticks(range(len(errors)), list(errors))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda share, _: percent(share)))
        axes.xaxis.set_minor_formatter("")
        axes.set(xlabel="median relative error", title=title)
        handles = [Patch(color=f"C{place}", label=policy) for place, policy in enumerate(policies)]
        figure.legend(handles=handles, loc="outside lower center", ncols=min(len(policies), 4), frameon=False)
        figure.savefig(path, dpi=130)


def percent(share: float) -> str:
    return f"{share:,.0%}" if share >= 0.1 else f"{100 * share:.2g}%"
