//! What surrounds the data: title, legend and axes.

use super::{Align, Area, Axis, Canvas, Color, Point, TextStyle};

/// The free edge of a picture.
const MARGIN: f64 = 14.0;
const LINE_HEIGHT: f64 = 20.0;
const TICK_LENGTH: f64 = 4.0;
const WIDEST_TICK_TEXT: f64 = 230.0;

/// How a series or a kind of shape looks, for a legend.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mark {
    Line,
    Dashed,
    /// With a symbol of this number.
    Points(usize),
    LineAndPoints(usize),
    Box,
}

impl Mark {
    pub(super) fn draw(self, canvas: &mut Canvas, points: &[Point], color: Color) {
        match self {
            Self::Line | Self::LineAndPoints(_) => canvas.line(points, color, 1.75),
            Self::Dashed => canvas.dashed_line(points, color, 1.5),
            Self::Points(_) | Self::Box => {}
        }
        if let Self::Points(symbol) | Self::LineAndPoints(symbol) = self {
            points.iter().for_each(|&point| draw_symbol(canvas, symbol, point, color));
        }
    }

    fn draw_sample(self, canvas: &mut Canvas, (x, y): Point, color: Color) {
        let line = [(x, y), (x + 18.0, y)];
        match self {
            Self::Box => canvas.rectangle(Area::new(x + 4.0, y - 6.0, 14.0, 12.0), color),
            Self::Line | Self::Dashed => self.draw(canvas, &line, color),
            Self::Points(symbol) => draw_symbol(canvas, symbol, (x + 9.0, y), color),
            Self::LineAndPoints(symbol) => {
                Self::Line.draw(canvas, &line, color);
                draw_symbol(canvas, symbol, (x + 9.0, y), color);
            }
        }
    }
}

/// Symbols keep series apart in grey print.
fn draw_symbol(canvas: &mut Canvas, symbol: usize, (x, y): Point, color: Color) {
    let corners: &[Point] = match symbol % 5 {
        0 => return canvas.circle((x, y), 3.2, color),
        1 => &[(-3.0, -3.0), (3.0, -3.0), (3.0, 3.0), (-3.0, 3.0)],
        2 => &[(0.0, -4.2), (4.0, 3.0), (-4.0, 3.0)],
        3 => &[(0.0, -4.2), (4.2, 0.0), (0.0, 4.2), (-4.2, 0.0)],
        _ => &[(0.0, 4.2), (4.0, -3.0), (-4.0, -3.0)],
    };
    canvas.polygon(corners.iter().map(|(dx, dy)| (x + dx, y + dy)).collect::<Vec<_>>(), color);
}

/// A strip with a title, unless that is empty, and a legend: to stack above a picture.
pub(crate) fn heading(width: f64, title: &str, legend: &[(String, Mark, Color)]) -> Canvas {
    let line = || Canvas::new(width, LINE_HEIGHT);
    let (middle, room) = (LINE_HEIGHT / 2.0, width - 2.0 * MARGIN);
    let mut lines = vec![Canvas::new(width, MARGIN / 2.0)];
    if !title.is_empty() {
        let mut strip = Canvas::new(width, LINE_HEIGHT + 4.0);
        strip.text(&TextStyle::TITLE.shortened(title, room), (MARGIN, middle), TextStyle::TITLE);
        lines.push(strip);
    }
    let mut left = width;
    for (name, mark, color) in legend {
        let name = TextStyle::SMALL.shortened(name, room - 24.0);
        let length = 24.0 + TextStyle::SMALL.width(&name);
        if left + length > width - MARGIN {
            lines.push(line());
            left = MARGIN;
        }
        if let Some(strip) = lines.last_mut() {
            mark.draw_sample(strip, (left, middle), *color);
            strip.text(&name, (left + 24.0, middle), TextStyle::SMALL);
        }
        left += length + 16.0;
    }
    Canvas::stacked(lines)
}

/// Two axes around an area for data.
#[derive(Clone, Debug)]
pub(crate) struct Frame {
    pub(crate) inside: Area,
    x: Axis,
    y: Axis,
}

impl Frame {
    /// The height that a frame takes besides its inside.
    pub(crate) const TRIM: f64 = 62.0;

    /// Fills `area`. Frames of one width line up unless a tick's text is very wide.
    pub(crate) fn new(area: Area, x: Axis, y: Axis) -> Self {
        let (top, bottom) = (area.top + 8.0, area.bottom + 8.0 - Self::TRIM);
        let mut frame = Self { inside: Area { top, bottom, ..area }, x, y };
        let widths = frame.y_ticks().into_iter().map(|(_, text)| TextStyle::SMALL.width(&text));
        frame.inside.left += MARGIN + LINE_HEIGHT + 8.0 + widths.fold(46.0, f64::max);
        frame.inside.right -= 2.0 * MARGIN;
        frame
    }

    /// Where a pair of values lies.
    pub(crate) fn at(&self, (x, y): (f64, f64)) -> Point {
        let inside = &self.inside;
        let left = inside.left + self.x.share(x) * inside.width();
        (left, inside.bottom - self.y.share(y) * inside.height())
    }

    pub(super) fn can_show(&self, (x, y): (f64, f64)) -> bool {
        self.x.can_show(x) && self.y.can_show(y)
    }

    /// Faint lines at the ticks, to draw before the data.
    pub(crate) fn draw_grid(&self, canvas: &mut Canvas) {
        let Area { left, top, right, bottom } = self.inside;
        for (x, _) in self.x_ticks().into_iter().filter(|_| !self.x.is_named()) {
            canvas.line([(x, top), (x, bottom)], Color::FAINT, 0.75);
        }
        for (y, _) in self.y_ticks().into_iter().filter(|_| !self.y.is_named()) {
            canvas.line([(left, y), (right, y)], Color::FAINT, 0.75);
        }
    }

    pub(crate) fn draw_axes(&self, canvas: &mut Canvas) {
        let Area { left, top, right, bottom } = self.inside;
        canvas.line([(left, top), (left, bottom), (right, bottom)], Color::INK, 1.0);
        for (x, text) in self.x_ticks() {
            canvas.line([(x, bottom), (x, bottom + TICK_LENGTH)], Color::INK, 1.0);
            canvas.text(&text, (x, bottom + 15.0), TextStyle::SMALL.aligned(Align::Centre));
        }
        for (y, text) in self.y_ticks() {
            canvas.line([(left - TICK_LENGTH, y), (left, y)], Color::INK, 1.0);
            canvas.text(&text, (left - 8.0, y), TextStyle::SMALL.aligned(Align::Right));
        }
        let (label, centre) = (TextStyle::LABEL, self.inside.centre());
        let x_title = label.shortened(&self.x.title(), self.inside.width());
        canvas.text(&x_title, (centre.0, bottom + 36.0), label.aligned(Align::Centre));
        let y_title = label.shortened(&self.y.title(), self.inside.height() + Self::TRIM);
        canvas.text(&y_title, (MARGIN + 7.0, centre.1), label.aligned(Align::Upwards));
    }

    /// As many as fit side by side, each with its position.
    fn x_ticks(&self) -> Vec<(f64, String)> {
        let placed = |most: usize| {
            place(&self.x, most, |share| self.inside.left + share * self.inside.width())
        };
        let fit = |ticks: &Vec<(f64, String)>| {
            ticks.array_windows().all(|[(left, first), (right, second)]| {
                let texts = TextStyle::SMALL.width(first) + TextStyle::SMALL.width(second);
                (right - left).abs() >= texts / 2.0 + 12.0
            })
        };
        let most = if self.x.is_named() { 32 } else { 11 };
        (2..=most).rev().map(placed).find(fit).unwrap_or_else(|| placed(1))
    }

    fn y_ticks(&self) -> Vec<(f64, String)> {
        let spacing = if self.y.is_named() { 14.0 } else { 30.0 };
        let most = ((self.inside.height() / spacing) as usize).max(3);
        place(&self.y, most, |share| self.inside.bottom - share * self.inside.height())
    }
}

fn place(axis: &Axis, most: usize, position: impl Fn(f64) -> f64) -> Vec<(f64, String)> {
    let placed = |(value, text): (f64, String)| {
        (position(axis.share(value)), TextStyle::SMALL.shortened(&text, WIDEST_TICK_TEXT))
    };
    axis.ticks(most).into_iter().map(placed).collect()
}
