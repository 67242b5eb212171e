//! A grid of values shown as colours.

use super::draw::TEXT_SIZE;
use super::raster::text_width;
use super::{Axis, Canvas, Chart, Color, Series};

const KEY_STEPS: u32 = 64;
const FIGURE_SCALE: f64 = 0.9;

/// The value in row `r` and column `c` covers the square of side 1 around x = c and y = r.
#[derive(Clone, Debug)]
pub(crate) struct HeatMap {
    pub(crate) title: String,
    pub(crate) x: Axis,
    pub(crate) y: Axis,
    /// The scale of the colours; it widens to show every value.
    pub(crate) value: Axis,
    /// NaN leaves a cell empty.
    pub(crate) rows: Vec<Vec<f64>>,
}

impl HeatMap {
    /// Each cell also holds its value as a figure, if all fit.
    pub(crate) fn draw(self) -> Canvas {
        let Self { title, x, y, value, rows } = self;
        let scale = value.including(rows.iter().flatten().copied());
        let height = (rows.len() as f64 * 36.0).clamp(160.0, 400.0);
        let key = Some(Box::new(key(&scale, height)));
        let chart = Chart { key, height, ..Chart::new(title, x, y) };
        let cells = (0..).map(f64::from).zip(&rows).flat_map(|(y, row)| {
            (0..).map(f64::from).zip(row).map(move |(x, &value)| (x, y, value))
        });
        let cells = cells.filter(|cell| scale.shows(cell.2));
        let room = chart.data_width() / rows.first().map_or(1, Vec::len) as f64 - 4.0;
        let width = |value| text_width(&scale.unit.format(value), TEXT_SIZE * FIGURE_SCALE);
        let all_fit =
            height / rows.len() as f64 >= 14.0 && cells.clone().all(|cell| width(cell.2) <= room);
        let boxes = cells.clone().map(|(x, y, value)| {
            let corners = [(x - 0.5, y - 0.5), (x + 0.5, y + 0.5)];
            Series::boxes("", [corners]).colored(Color::ramp(scale.share(value)))
        });
        let figures = cells.filter(|_| all_fit).map(|(x, y, value)| {
            let color = if scale.share(value) > 0.6 { Color::WHITE } else { Color::INK };
            Series::text(scale.unit.format(value), (x, y))
                .colored(color)
                .scaled(FIGURE_SCALE)
                .within(1.0)
        });
        chart.with(boxes).with(figures).draw()
    }
}

fn key(scale: &Axis, height: f64) -> Chart {
    let value = |step: u32| scale.value(f64::from(step) / f64::from(KEY_STEPS));
    let steps = (0..KEY_STEPS).map(|step| {
        let corners = [(-0.5, value(step)), (0.5, value(KEY_STEPS))];
        Series::boxes("", [corners]).colored(Color::ramp(scale.share(value(step))))
    });
    let (x, y) = (Axis::named("", Vec::new()), scale.clone().without_grid());
    let chart = Chart { series: steps.collect(), height, ..Chart::new("", x, y) };
    Chart { width: chart.width - chart.data_width() + 14.0, ..chart }
}
