//! Lines and points over two axes.

use super::{Axis, Canvas, Color, Frame, Mark, Point, heading};

/// Pairs of values that belong together. One that an axis cannot show, such as NaN, breaks a line.
#[derive(Clone, Debug)]
pub(crate) struct Series {
    /// Empty for a series that stays out of the legend.
    name: String,
    points: Vec<Point>,
    mark: fn(usize) -> Mark,
    look: Option<usize>,
    color: Option<Color>,
}

impl Series {
    pub(crate) fn line(name: impl Into<String>, points: impl IntoIterator<Item = Point>) -> Self {
        let (name, points) = (name.into(), points.into_iter().collect());
        Self { name, points, mark: |_| Mark::Line, look: None, color: None }
    }

    /// Symbols with no line between them.
    pub(crate) fn points(name: impl Into<String>, points: impl IntoIterator<Item = Point>) -> Self {
        Self { mark: Mark::Points, ..Self::line(name, points) }
    }

    pub(crate) fn with_points(self) -> Self {
        Self { mark: Mark::LineAndPoints, ..self }
    }

    pub(crate) fn dashed(self) -> Self {
        Self { mark: |_| Mark::Dashed, ..self }
    }

    /// Takes the colour and symbol of the chart's series number `look`, instead of its own.
    pub(crate) fn like(self, look: usize) -> Self {
        Self { look: Some(look), ..self }
    }

    pub(crate) fn colored(self, color: Color) -> Self {
        Self { color: Some(color), ..self }
    }

    fn style(&self, index: usize) -> (Mark, Color) {
        let look = self.look.unwrap_or(index);
        ((self.mark)(look), self.color.unwrap_or(Color::nth(look)))
    }
}

/// Series over axes that widen to show them all.
#[derive(Clone, Debug)]
pub(crate) struct Chart {
    title: String,
    x: Axis,
    y: Axis,
    series: Vec<Series>,
    height: f64,
}

impl Chart {
    /// The title may be empty.
    pub(crate) fn new(title: impl Into<String>, x: Axis, y: Axis) -> Self {
        Self { title: title.into(), x, y, series: Vec::new(), height: 340.0 }
    }

    pub(crate) fn with(mut self, series: impl IntoIterator<Item = Series>) -> Self {
        for series in series {
            self.x = self.x.including(series.points.iter().map(|point| point.0));
            self.y = self.y.including(series.points.iter().map(|point| point.1));
            self.series.push(series);
        }
        self
    }

    /// Lower, to be one of several in [`Canvas::stacked`].
    pub(crate) fn panel(self) -> Self {
        Self { height: 210.0, ..self }
    }

    pub(crate) fn draw(self) -> Canvas {
        let mut canvas = Canvas::new(Canvas::WIDTH, self.height + Frame::TRIM);
        let frame = Frame::new(canvas.area(), self.x, self.y);
        frame.draw_grid(&mut canvas);
        frame.draw_axes(&mut canvas);
        let mut legend = Vec::new();
        for (index, series) in self.series.into_iter().enumerate() {
            let (mark, color) = series.style(index);
            for stretch in series.points.split(|&point| !frame.can_show(point)) {
                let points: Vec<Point> = stretch.iter().map(|&point| frame.at(point)).collect();
                mark.draw(&mut canvas, &points, color);
            }
            legend.extend((!series.name.is_empty()).then_some((series.name, mark, color)));
        }
        Canvas::stacked([heading(Canvas::WIDTH, &self.title, &legend), canvas])
    }
}
