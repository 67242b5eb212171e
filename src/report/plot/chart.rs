//! What a picture shows. Lengths are in CSS pixels.

use super::{Axis, Color, Unit};

/// x and y, in the units of a chart's axes.
pub(crate) type Point = (f64, f64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Line,
    Dashed,
    Points,
    LineAndPoints,
    /// A rectangle for each two points, which are its opposite corners.
    Boxes,
    /// The inside of the outline that the points trace.
    Area,
    /// The series' name, centred on each point.
    Text,
    /// The same, but starting at the point.
    Label,
}

/// Points that are drawn alike. One that an axis cannot show, such as NaN, breaks a line.
#[derive(Clone, Debug)]
pub(crate) struct Series {
    /// Empty for a series that stays out of the legend.
    pub(super) name: String,
    pub(super) points: Vec<Point>,
    pub(super) mark: Mark,
    /// Picks the symbol and the default colour. The series' number in its chart by default.
    pub(super) look: Option<usize>,
    pub(super) color: Option<Color>,
    /// Multiplies the width of a line, or the size of a symbol or a text.
    pub(super) scale: f64,
    /// The width of the box that a text stands in, in the units of the x axis.
    pub(super) room: Option<f64>,
}

impl Series {
    pub(crate) fn line(name: impl Into<String>, points: impl IntoIterator<Item = Point>) -> Self {
        let (name, points) = (name.into(), points.into_iter().collect());
        Self { name, points, mark: Mark::Line, look: None, color: None, scale: 1.0, room: None }
    }

    /// Symbols with no line between them.
    pub(crate) fn points(name: impl Into<String>, points: impl IntoIterator<Item = Point>) -> Self {
        Self { mark: Mark::Points, ..Self::line(name, points) }
    }

    /// Rectangles, each given by two opposite corners.
    pub(crate) fn boxes(
        name: impl Into<String>,
        all: impl IntoIterator<Item = [Point; 2]>,
    ) -> Self {
        Self { mark: Mark::Boxes, ..Self::line(name, all.into_iter().flatten()) }
    }

    pub(crate) fn area(name: impl Into<String>, outline: impl IntoIterator<Item = Point>) -> Self {
        Self { mark: Mark::Area, ..Self::line(name, outline) }
    }

    pub(crate) fn text(text: impl Into<String>, centre: Point) -> Self {
        Self { mark: Mark::Text, ..Self::line(text, [centre]) }.colored(Color::INK)
    }

    pub(crate) fn label(text: impl Into<String>, start: Point) -> Self {
        Self { mark: Mark::Label, ..Self::text(text, start) }
    }

    /// For a text in a box of this width. A narrow chart drops all such texts unless all fit.
    pub(crate) fn within(self, room: f64) -> Self {
        Self { room: Some(room), ..self }
    }

    pub(crate) fn with_points(self) -> Self {
        Self { mark: Mark::LineAndPoints, ..self }
    }

    pub(crate) fn dashed(self) -> Self {
        Self { mark: Mark::Dashed, ..self }
    }

    /// Takes the colour and symbol of the chart's series number `look`, instead of its own.
    pub(crate) fn like(self, look: usize) -> Self {
        Self { look: Some(look), ..self }
    }

    pub(crate) fn colored(self, color: Color) -> Self {
        Self { color: Some(color), ..self }
    }

    pub(crate) fn scaled(self, scale: f64) -> Self {
        Self { scale, ..self }
    }
}

/// Series over axes that widen to show them all. Later series cover earlier ones.
#[derive(Clone, Debug)]
pub(crate) struct Chart {
    pub(super) title: String,
    pub(super) x: Axis,
    pub(super) y: Axis,
    pub(super) series: Vec<Series>,
    /// With the axes' labels.
    pub(super) width: f64,
    /// Of the area for data alone.
    pub(super) height: f64,
    pub(super) has_axes: bool,
    /// For a phone, with small margins.
    pub(super) is_narrow: bool,
    /// A narrow chart to its right, such as a colour scale.
    pub(super) key: Option<Box<Chart>>,
}

impl Chart {
    /// Text is about 8 points when a chart of this width is printed across a page.
    pub(crate) const WIDTH: f64 = 760.0;

    /// The title may be empty.
    pub(crate) fn new(title: impl Into<String>, x: Axis, y: Axis) -> Self {
        let (title, series) = (title.into(), Vec::new());
        Self {
            title,
            x,
            y,
            series,
            width: Self::WIDTH,
            height: 340.0,
            has_axes: true,
            is_narrow: false,
            key: None,
        }
    }

    /// A chart without axes, whose points are pixels from its top left corner.
    pub(crate) fn diagram(title: impl Into<String>, (width, height): Point) -> Self {
        let [x, y] = [width, height].map(|side| Axis::linear("", Unit::Plain).exactly(0.0, side));
        Self { width, height, has_axes: false, ..Self::new(title, x, y.reversed()) }
    }

    pub(crate) fn with(mut self, series: impl IntoIterator<Item = Series>) -> Self {
        for series in series {
            self.x = self.x.including(series.points.iter().map(|point| point.0));
            self.y = self.y.including(series.points.iter().map(|point| point.1));
            self.series.push(Series { look: series.look.or(Some(self.series.len())), ..series });
        }
        self
    }

    pub(crate) fn with_height(self, height: f64) -> Self {
        Self { height, ..self }
    }

    /// Lower, to be one of several in [`Canvas::stacked`].
    pub(crate) fn panel(self) -> Self {
        self.with_height(210.0)
    }

    pub(crate) fn draw(self) -> Canvas {
        Canvas(vec![self])
    }
}

/// Charts, one below another.
#[derive(Clone, Debug)]
pub(crate) struct Canvas(pub(super) Vec<Chart>);

impl Canvas {
    pub(crate) fn stacked(panels: impl IntoIterator<Item = Self>) -> Self {
        Self(panels.into_iter().flat_map(|panel| panel.0).collect())
    }
}
