"""What the colour of each direction of a link stands for."""

from dataclasses import dataclass

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize

from runner.topologies.graph import Floats, Graph

# It darkens steadily, so it reads in grey. Its palest end is cut, since that would vanish on white.
_COLOURS = ListedColormap(matplotlib.colormaps["magma_r"](np.linspace(0.1, 0.88, 256)))


@dataclass(frozen=True)
class Shades:
    values: Floats  # for each arc
    top: float  # of the scale, which starts at 0
    label: str
    is_load: bool

    @staticmethod
    def of_rates(graph: Graph) -> "Shades":
        gb_s = graph.rates / 1e9
        return Shades(gb_s, top=float(gb_s.max()), label="Rate (GB/s)", is_load=False)

    @staticmethod
    def of_load(busy_shares: Floats) -> "Shades":
        """Where latency takes most of the time, the scale ends at the busiest link."""
        percent = 100 * busy_shares
        top = 100 if percent.max() > 25 else float(percent.max())
        return Shades(percent, top=top, label="Busy (% of the predicted time)", is_load=True)

    @property
    def scale(self) -> ScalarMappable:
        return ScalarMappable(Normalize(0, self.top), _COLOURS)

    def add_the_key(self, plot: Axes, width: float) -> None:
        """Add a colour bar to the right of a panel that is `width` ems wide."""
        bar = plot.inset_axes((1 + 0.5 / width, 0.1, 0.9 / width, 0.8))
        plot.figure.colorbar(self.scale, cax=bar, label=self.label)
        bar.grid(False)
        bar.spines[:].set_visible(False)
