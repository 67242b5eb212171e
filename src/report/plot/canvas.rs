//! A picture as a list of shapes, in CSS pixels from the top left corner.

use super::{Color, font};

/// x and y.
pub(crate) type Point = (f64, f64);

/// A rectangle.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Area {
    pub(crate) left: f64,
    pub(crate) top: f64,
    pub(crate) right: f64,
    pub(crate) bottom: f64,
}

impl Area {
    pub(crate) fn new(left: f64, top: f64, width: f64, height: f64) -> Self {
        Self { left, top, right: left + width, bottom: top + height }
    }

    /// The rectangle with these opposite corners.
    pub(crate) fn between(a: Point, b: Point) -> Self {
        let (left, right) = (a.0.min(b.0), a.0.max(b.0));
        Self { left, top: a.1.min(b.1), right, bottom: a.1.max(b.1) }
    }

    pub(crate) fn width(&self) -> f64 {
        self.right - self.left
    }

    pub(crate) fn height(&self) -> f64 {
        self.bottom - self.top
    }

    pub(crate) fn centre(&self) -> Point {
        ((self.left + self.right) / 2.0, (self.top + self.bottom) / 2.0)
    }
}

/// Which part of a text lies at its position. Across its line, a text is always centred.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Align {
    Left,
    Centre,
    Right,
    /// Centred, and reading upwards.
    Upwards,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TextStyle {
    pub(crate) size: f64,
    pub(crate) color: Color,
    pub(crate) align: Align,
}

impl TextStyle {
    pub(crate) const TITLE: Self = Self { size: 15.0, ..Self::LABEL };
    pub(crate) const LABEL: Self = Self { size: 13.0, color: Color::INK, align: Align::Left };
    pub(crate) const SMALL: Self = Self { size: 12.0, ..Self::LABEL };

    pub(crate) fn aligned(self, align: Align) -> Self {
        Self { align, ..self }
    }

    pub(crate) fn width(&self, text: &str) -> f64 {
        font::width(text, self.size)
    }

    /// `text`, with an ellipsis for its middle if it is wider than `width`.
    pub(crate) fn shortened(&self, text: &str, width: f64) -> String {
        if self.width(text) <= width {
            return text.to_owned();
        }
        let characters: Vec<char> = text.chars().collect();
        let keeping = |kept: usize| -> String {
            let (start, end) = (&characters[..kept], &characters[characters.len() - kept..]);
            start.iter().chain(&['…']).chain(end).collect()
        };
        let fitting = (0..characters.len() / 2).map(keeping);
        fitting.take_while(|text| self.width(text) <= width).last().unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub(super) enum Shape {
    Rectangle(Area, Color),
    Line(Vec<Point>, Color, f64),
    Polygon(Vec<Point>, Color),
    Circle(Point, f64, Color),
    Text(String, Point, TextStyle),
}

/// A white sheet. Later shapes cover earlier ones.
#[derive(Clone, Debug)]
pub(crate) struct Canvas {
    pub(super) area: Area,
    pub(super) shapes: Vec<Shape>,
}

impl Canvas {
    /// The width of a chart. Its text is about 8 points when printed across a page.
    pub(crate) const WIDTH: f64 = 760.0;

    pub(crate) fn new(width: f64, height: f64) -> Self {
        let area = Area::new(0.0, 0.0, width.ceil(), height.ceil());
        Self { area, shapes: vec![Shape::Rectangle(area, Color::WHITE)] }
    }

    /// Several pictures, one below another.
    pub(crate) fn stacked(panels: impl IntoIterator<Item = Self>) -> Self {
        let mut whole = Self::new(0.0, 0.0);
        for panel in panels {
            let top = whole.area.bottom;
            whole.shapes.extend(panel.shapes.into_iter().map(|shape| shape.lowered(top)));
            whole.area.right = whole.area.right.max(panel.area.right);
            whole.area.bottom += panel.area.bottom;
        }
        whole.shapes[0] = Shape::Rectangle(whole.area, Color::WHITE);
        whole
    }

    pub(crate) fn area(&self) -> Area {
        self.area
    }

    pub(crate) fn rectangle(&mut self, area: Area, color: Color) {
        self.shapes.push(Shape::Rectangle(area, color));
    }

    pub(crate) fn outline(&mut self, area: Area, color: Color, width: f64) {
        let Area { left, top, right, bottom } = area;
        let corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)];
        self.line(corners, color, width);
    }

    pub(crate) fn line(&mut self, points: impl Into<Vec<Point>>, color: Color, width: f64) {
        self.shapes.push(Shape::Line(points.into(), color, width));
    }

    pub(crate) fn dashed_line(&mut self, points: &[Point], color: Color, width: f64) {
        const DASH: f64 = 6.0;
        const PERIOD: f64 = 10.0;
        let mut phase = 0.0;
        for &[from, to] in points.array_windows() {
            let length = (to.0 - from.0).hypot(to.1 - from.1);
            let along = |distance: f64| {
                let share = distance.clamp(0.0, length) / length;
                (from.0 + (to.0 - from.0) * share, from.1 + (to.1 - from.1) * share)
            };
            let mut start = -phase;
            while start < length && length > 0.0 {
                if start + DASH > 0.0 {
                    self.line([along(start), along(start + DASH)], color, width);
                }
                start += PERIOD;
            }
            phase = (phase + length) % PERIOD;
        }
    }

    pub(crate) fn polygon(&mut self, corners: impl Into<Vec<Point>>, color: Color) {
        self.shapes.push(Shape::Polygon(corners.into(), color));
    }

    pub(crate) fn circle(&mut self, centre: Point, radius: f64, color: Color) {
        self.shapes.push(Shape::Circle(centre, radius, color));
    }

    pub(crate) fn text(&mut self, text: &str, position: Point, style: TextStyle) {
        // XML has no way to write these, even escaped.
        let unwritable = |character: char| {
            character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}')
        };
        self.shapes.push(Shape::Text(text.replace(unwritable, " "), position, style));
    }
}

impl Shape {
    fn lowered(mut self, distance: f64) -> Self {
        match &mut self {
            Self::Rectangle(area, _) => {
                (area.top, area.bottom) = (area.top + distance, area.bottom + distance);
            }
            Self::Line(points, ..) | Self::Polygon(points, _) => {
                points.iter_mut().for_each(|point| point.1 += distance);
            }
            Self::Circle(point, ..) | Self::Text(_, point, _) => point.1 += distance,
        }
        self
    }
}
