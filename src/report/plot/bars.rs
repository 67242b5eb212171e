//! Named horizontal bars.

use super::{Area, Axis, Canvas, Color, Frame, Mark, TextStyle, heading};

const ROW_HEIGHT: f64 = 18.0;

pub(crate) struct Bar {
    pub(crate) name: String,
    pub(crate) value: f64,
    pub(crate) color: Color,
}

/// Draws `bars` from the top down, each with its value.
pub(crate) fn bars(
    title: &str,
    value: Axis,
    bars: &[Bar],
    legend: &[(String, Mark, Color)],
) -> Canvas {
    let mut canvas = Canvas::new(Canvas::WIDTH, bars.len() as f64 * ROW_HEIGHT + Frame::TRIM);
    let names = Axis::named("", bars.iter().map(|bar| bar.name.clone()).collect()).reversed();
    let value = value.including(bars.iter().map(|bar| bar.value));
    let frame = Frame::new(canvas.area(), value.clone(), names);
    frame.draw_grid(&mut canvas);
    for (row, bar) in (0..).map(f64::from).zip(bars) {
        let area = Area::between(frame.at((0.0, row - 0.38)), frame.at((bar.value, row + 0.38)));
        canvas.rectangle(area, bar.color);
        let (text, style) = (value.format(bar.value), TextStyle { size: 11.0, ..TextStyle::SMALL });
        let (outside, inside) = (area.right + 4.0, area.right - 4.0 - style.width(&text));
        if outside + style.width(&text) < frame.inside.right {
            canvas.text(&text, (outside, area.centre().1), style);
        } else {
            canvas.text(
                &text,
                (inside, area.centre().1),
                TextStyle { color: Color::WHITE, ..style },
            );
        }
    }
    frame.draw_axes(&mut canvas);
    Canvas::stacked([heading(Canvas::WIDTH, title, legend), canvas])
}
