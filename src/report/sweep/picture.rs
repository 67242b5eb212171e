//! A sweep as lines or as a heat map, with a panel for each setting of any further parameters.

use std::cmp::Reverse;

use crate::base::options::choices;
use crate::report::plot::{Axis, Canvas, Chart, HeatMap, Series, Unit};
use crate::study::sweep::{Dimension, Grid, Parameter, Results, Value};
use crate::{Error, Result, Time};

/// As many as there are colours.
const MOST_LINES: usize = 7;
const MOST_PANELS: usize = 12;
const MOST_SYMBOLS: usize = 40;

choices! {
    pub(crate) enum PlotKind, "kind of plot" {
        Lines = "lines",
        HeatMap = "heat-map" | "heatmap",
    }
}

/// Which parameter goes where, by index.
pub(crate) struct SweepPlot<'a> {
    grid: &'a Grid,
    along: usize,
    /// The parameter that tells lines, or the rows of a heat map, apart.
    across: Option<usize>,
    kind: PlotKind,
}

impl<'a> SweepPlot<'a> {
    /// The number with the most values runs along the x axis.
    pub(crate) fn of(grid: &'a Grid) -> Self {
        let length = |axis: usize| grid.parameters()[axis].values.len();
        let mut axes: Vec<usize> = (0..grid.parameters().len()).collect();
        axes.sort_by_key(|&axis| Reverse(length(axis)));
        let is_number = |&axis: &usize| {
            grid.parameters()[axis].dimension != Dimension::Text && length(axis) > 1
        };
        let along = axes.remove(axes.iter().position(is_number).unwrap_or(0));
        let across = axes.first().copied();
        let has_many_lines = across.is_some_and(|axis| length(axis) > MOST_LINES);
        let kind = if has_many_lines { PlotKind::HeatMap } else { PlotKind::Lines };
        Self { grid, along, across, kind }
    }

    /// Refuses a plot that would leave out some points.
    pub(crate) fn new(grid: &'a Grid, kind: Option<PlotKind>) -> Result<Self> {
        let usual = Self::of(grid);
        let plot = Self { kind: kind.unwrap_or(usual.kind), ..usual };
        if plot.kind == PlotKind::HeatMap && plot.across.is_none() {
            return Err(Error::refused("a heat map needs two varied keys"));
        }
        let panels = plot.panels();
        if panels > MOST_PANELS {
            let message = format!("the plot would have {panels} panels, and holds {MOST_PANELS}");
            return Err(Error::refused(message).hint("vary fewer keys, or draw from the CSV"));
        }
        Ok(plot)
    }

    fn panels(&self) -> usize {
        let length = |axis| self.parameter(axis).values.len();
        self.grid.points() / length(self.along) / self.across.map_or(1, length)
    }

    pub(crate) fn draw(&self, title: &str, results: &Results) -> Canvas {
        let shown: Vec<usize> = [self.along].into_iter().chain(self.across).collect();
        let times = (0..self.grid.points()).filter_map(|point| results.makespan(point));
        let scale = makespan_axis(times.map(Time::as_ns).collect());
        let starts: Vec<usize> = self.grid.starts(&shown).take(MOST_PANELS).collect();
        Canvas::stacked((1..).zip(&starts).map(|(number, &start)| {
            let setting = self.grid.describe(start, |axis| !shown.contains(&axis));
            let count = match self.panels() {
                all if all > MOST_PANELS && number == 1 => {
                    format!("the first {MOST_PANELS} of {all} panels")
                }
                _ => String::new(),
            };
            let parts = [title, &setting, &count].into_iter().filter(|part| !part.is_empty());
            let title = parts.collect::<Vec<_>>().join(", ");
            let rows = self.rows(start, results);
            match self.across.filter(|_| self.kind == PlotKind::HeatMap) {
                Some(across) => {
                    let [x, y] = [self.along, across].map(|axis| named_axis(self.parameter(axis)));
                    HeatMap { title, x, y, value: scale.clone().without_zero(), rows }.draw()
                }
                None if starts.len() > 1 => self.lines(title, scale.clone(), rows).panel().draw(),
                None => self.lines(title, scale.clone(), rows).draw(),
            }
        }))
    }

    fn parameter(&self, axis: usize) -> &Parameter {
        &self.grid.parameters()[axis]
    }

    /// The makespans of a panel in nanoseconds, NaN where a point failed.
    fn rows(&self, start: usize, results: &Results) -> Vec<Vec<f64>> {
        let time = |point| results.makespan(point).map_or(f64::NAN, Time::as_ns);
        let row = |first| self.grid.along(first, self.along).map(time).collect();
        match self.across {
            Some(across) => self.grid.along(start, across).map(row).collect(),
            None => vec![row(start)],
        }
    }

    fn lines(&self, title: String, y: Axis, rows: Vec<Vec<f64>>) -> Chart {
        let along = self.parameter(self.along);
        let is_text = along.dimension == Dimension::Text;
        let positions: Vec<f64> = match is_text {
            true => (0..along.values.len()).map(|index| index as f64).collect(),
            false => along.values.iter().map(Value::number).collect(),
        };
        let series = rows.into_iter().enumerate().map(|(index, row)| {
            let across = self.across.map(|axis| self.parameter(axis));
            let name = across.map(|it| format!("{} = {}", it.key, label(it, &it.values[index])));
            let mut points: Vec<_> = positions.iter().copied().zip(row).collect();
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            match name.unwrap_or_default() {
                name if is_text => Series::points(name, points),
                name if points.len() <= MOST_SYMBOLS => Series::line(name, points).with_points(),
                name => Series::line(name, points),
            }
        });
        let x = if is_text { named_axis(along) } else { number_axis(along, &positions) };
        Chart::new(title, x, y).with(series)
    }
}

/// A picture can write µs where a terminal gets us.
fn label(parameter: &Parameter, value: &Value) -> String {
    match parameter.dimension {
        Dimension::Time => value.label.replace("us", "µs"),
        _ => value.label.clone(),
    }
}

/// A lone letter says little on an axis.
fn axis_title(parameter: &Parameter) -> String {
    let meaning = match (&*parameter.key, parameter.dimension) {
        ("L", _) => "latency",
        ("o", _) => "overhead",
        ("g", _) => "gap",
        ("G", Dimension::Rate) => return "bandwidth 1/G".to_owned(),
        ("G", _) => "gap per byte",
        ("O", Dimension::PerByte) => "overhead per byte",
        ("S", _) => "eager limit",
        (key, _) => return key.to_owned(),
    };
    format!("{meaning} {}", parameter.key)
}

fn named_axis(parameter: &Parameter) -> Axis {
    let labels = parameter.values.iter().map(|value| label(parameter, value));
    Axis::named(axis_title(parameter), labels.collect())
}

/// Logarithmic if the values crowd at the low end, as those of a range with a factor do.
fn number_axis(parameter: &Parameter, values: &[f64]) -> Axis {
    let name = axis_title(parameter);
    let (label, unit) = match (parameter.dimension, parameter.dimension.unit()) {
        (Dimension::Time, _) => (name, Unit::Time),
        (Dimension::Size, _) => (name, Unit::Bytes),
        (Dimension::Count, _) => (name, Unit::Count),
        (_, Some(unit)) => (format!("{name} ({unit})"), Unit::Plain),
        (_, None) => (name, Unit::Plain),
    };
    let (least, greatest) = extremes(values);
    let low = values.iter().filter(|&&value| value <= least + (greatest - least) / 4.0).count();
    if least > 0.0 && greatest >= 8.0 * least && 2 * low >= values.len() {
        Axis::log(label, unit)
    } else {
        Axis::linear(label, unit).without_zero()
    }
}

/// One scale for all panels.
fn makespan_axis(times: Vec<f64>) -> Axis {
    let (least, greatest) = extremes(&times);
    let axis = if least > 0.0 && greatest > 30.0 * least { Axis::log } else { Axis::linear };
    axis("makespan", Unit::Time).including(times)
}

fn extremes(values: &[f64]) -> (f64, f64) {
    values.iter().fold((f64::INFINITY, 0.0), |(least, most), &it| (least.min(it), most.max(it)))
}
