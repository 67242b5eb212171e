//! A grid of values shown as colours.

use super::{Align, Area, Axis, Canvas, Color, Frame, TextStyle, heading};

const BAR_WIDTH: f64 = 92.0;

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
    pub(crate) fn draw(self) -> Canvas {
        let height = (self.rows.len() as f64 * 36.0).clamp(160.0, 400.0);
        let mut canvas = Canvas::new(Canvas::WIDTH, height + Frame::TRIM);
        let area = Area { right: Canvas::WIDTH - BAR_WIDTH, ..canvas.area() };
        let frame = Frame::new(area, self.x, self.y);
        let scale = self.value.including(self.rows.iter().flatten().copied());
        let mut figures = Vec::new();
        for (y, row) in (0..).map(f64::from).zip(&self.rows) {
            for (x, &value) in (0..).map(f64::from).zip(row).filter(|(_, v)| scale.can_show(**v)) {
                let cell =
                    Area::between(frame.at((x - 0.5, y - 0.5)), frame.at((x + 0.5, y + 0.5)));
                canvas.rectangle(cell, Color::ramp(scale.share(value)));
                figures.push((cell, value));
            }
        }
        write_figures(&mut canvas, &figures, &scale);
        frame.draw_axes(&mut canvas);
        color_bar(&mut canvas, frame.inside, &scale);
        Canvas::stacked([heading(Canvas::WIDTH, &self.title, &[]), canvas])
    }
}

/// Writes each cell's value in it, if all fit.
fn write_figures(canvas: &mut Canvas, cells: &[(Area, f64)], scale: &Axis) {
    let style = TextStyle { size: 11.0, ..TextStyle::SMALL.aligned(Align::Centre) };
    let fits = |&(cell, value): &(Area, f64)| {
        cell.height() >= 14.0 && style.width(&scale.format(value)) + 4.0 <= cell.width()
    };
    if cells.iter().all(fits) {
        for &(cell, value) in cells {
            let color = if scale.share(value) > 0.6 { Color::WHITE } else { Color::INK };
            canvas.text(&scale.format(value), cell.centre(), TextStyle { color, ..style });
        }
    }
}

/// Draws the key to [`Color::ramp`] over `scale`, to the right of `beside`.
pub(crate) fn color_bar(canvas: &mut Canvas, beside: Area, scale: &Axis) {
    const STEPS: u32 = 64;
    let bar = Area { left: beside.right + 14.0, right: beside.right + 28.0, ..beside };
    let height_at = |share: f64| bar.bottom - share * bar.height();
    for share in (0..STEPS).map(|step| f64::from(step) / f64::from(STEPS)) {
        canvas.rectangle(Area { bottom: height_at(share), ..bar }, Color::ramp(share));
    }
    for (value, text) in scale.ticks((bar.height() / 30.0) as usize + 1) {
        let y = height_at(scale.share(value));
        canvas.line([(bar.right, y), (bar.right + 4.0, y)], Color::INK, 1.0);
        canvas.text(&text, (bar.right + 7.0, y), TextStyle::SMALL);
    }
    let position = (canvas.area().right - 18.0, bar.centre().1);
    canvas.text(&scale.title(), position, TextStyle::LABEL.aligned(Align::Upwards));
}
