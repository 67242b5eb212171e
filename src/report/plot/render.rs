//! From a canvas to the bytes of an SVG or a PNG, through plotters' backends.

use std::io::{self, Write};

use plotters::prelude::{BitMapBackend, DrawingBackend, SVGBackend};
use plotters::style::text_anchor::{HPos, Pos, VPos};
use plotters::style::{Color as _, FontFamily, FontTransform, IntoFont, RGBAColor};

use super::canvas::Shape;
use super::{Align, Canvas, Color, Point, TextStyle, font};

/// plotters takes whole coordinates, so it draws this many times larger.
const FINENESS: f64 = 4.0;
/// The most pixels that are drawn for a PNG. A larger canvas is drawn more coarsely.
const MOST_PIXELS: f64 = 64e6;

pub(super) fn svg(canvas: &Canvas, out: &mut dyn Write) -> io::Result<()> {
    let (width, height) = (canvas.area.width(), canvas.area.height());
    let fine = ((width * FINENESS) as u32, (height * FINENESS) as u32);
    let mut text = String::new();
    draw(canvas, SVGBackend::with_string(&mut text, fine), FINENESS, svg_text)?;
    // The view box stays fine, and the picture gets its natural size.
    let drawn_size = format!(r#"width="{}" height="{}""#, fine.0, fine.1);
    let natural_size = format!(r#"width="{width}" height="{height}""#);
    // Smoothed edges would show as seams between the cells of a grid.
    let crisp = ">\n<style>rect { shape-rendering: crispEdges }</style>";
    out.write_all(text.replacen(&drawn_size, &natural_size, 1).replacen('>', crisp, 1).as_bytes())
}

/// Drawn at twice its final size and then halved, which smooths every edge.
pub(super) fn png(canvas: &Canvas, out: &mut dyn Write) -> io::Result<()> {
    let (width, height) = (canvas.area.width(), canvas.area.height());
    let scale = FINENESS.min((MOST_PIXELS / (width * height)).sqrt());
    let [width, height] = [width, height].map(|side| ((side * scale / 2.0) as u32).max(1));
    let mut fine = vec![u8::MAX; width as usize * height as usize * 12];
    let backend = BitMapBackend::with_buffer(&mut fine, (width * 2, height * 2));
    draw(canvas, backend, scale, bitmap_text)?;
    let mut encoder = png::Encoder::new(out, width, height);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Default);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&halved(&fine, width as usize * 6))?;
    Ok(writer.finish()?)
}

fn halved(pixels: &[u8], row_length: usize) -> Vec<u8> {
    let mut half = Vec::with_capacity(pixels.len() / 4);
    for rows in pixels.chunks_exact(2 * row_length) {
        let (upper, lower) = rows.split_at(row_length);
        for (upper, lower) in upper.as_chunks::<6>().0.iter().zip(lower.as_chunks::<6>().0) {
            for channel in 0..3 {
                let pair = |row: &[u8; 6]| u16::from(row[channel]) + u16::from(row[channel + 3]);
                half.push(((pair(upper) + pair(lower) + 2) / 4) as u8);
            }
        }
    }
    half
}

type Pixel = (i32, i32);

fn draw<B: DrawingBackend>(
    canvas: &Canvas,
    mut backend: B,
    scale: f64,
    draw_text: fn(&mut B, &str, Pixel, TextStyle) -> io::Result<()>,
) -> io::Result<()> {
    let pixel = |&(x, y): &Point| ((x * scale).round() as i32, (y * scale).round() as i32);
    let length = |length: f64| ((length * scale).round() as u32).max(1);
    for shape in &canvas.shapes {
        match shape {
            Shape::Rectangle(area, color) => {
                let (from, to) = (pixel(&(area.left, area.top)), pixel(&(area.right, area.bottom)));
                backend.draw_rect(from, to, &paint(*color), true)
            }
            Shape::Line(points, color, width) => {
                let mut path: Vec<Pixel> = points.iter().map(pixel).collect();
                path.dedup();
                backend.draw_path(path, &paint(*color).stroke_width(length(*width)))
            }
            Shape::Polygon(corners, color) => {
                backend.fill_polygon(corners.iter().map(pixel), &paint(*color))
            }
            Shape::Circle(centre, radius, color) => {
                backend.draw_circle(pixel(centre), length(*radius), &paint(*color), true)
            }
            Shape::Text(text, position, style) => {
                let style = TextStyle { size: style.size * scale, ..*style };
                draw_text(&mut backend, text, pixel(position), style)?;
                Ok(())
            }
        }
        .map_err(cannot_draw)?;
    }
    backend.present().map_err(cannot_draw)
}

fn svg_text(backend: &mut SVGBackend, text: &str, at: Pixel, style: TextStyle) -> io::Result<()> {
    /// plotters divides a font's size by this.
    const LINE_HEIGHT: f64 = 1.24;
    let (anchor, turn) = match style.align {
        Align::Left => (HPos::Left, FontTransform::None),
        Align::Centre => (HPos::Center, FontTransform::None),
        Align::Right => (HPos::Right, FontTransform::None),
        Align::Upwards => (HPos::Center, FontTransform::Rotate270),
    };
    let font = (FontFamily::Name(font::FAMILY), style.size * LINE_HEIGHT).into_font();
    let painted = font.transform(turn).color(&paint(style.color));
    backend.draw_text(text, &painted.pos(Pos::new(anchor, VPos::Center)), at).map_err(cannot_draw)
}

fn bitmap_text(
    backend: &mut BitMapBackend,
    text: &str,
    at: Pixel,
    style: TextStyle,
) -> io::Result<()> {
    let before = match style.align {
        Align::Left => 0,
        Align::Centre | Align::Upwards => style.width(text) as i32 / 2,
        Align::Right => style.width(text) as i32,
    };
    let baseline = (style.size * 0.33) as i32;
    let mut drawn = Ok(());
    font::rasterise(text, style.size, |x, y, coverage| {
        let (along, down) = (x - before, y + baseline);
        let (x, y) = if style.align == Align::Upwards { (down, -along) } else { (along, down) };
        let color = paint(style.color).mix(coverage).to_backend_color();
        if let Err(error) = backend.draw_pixel((at.0 + x, at.1 + y), color) {
            drawn = Err(cannot_draw(error));
        }
    });
    drawn
}

fn paint(Color { rgb: [red, green, blue], opacity }: Color) -> RGBAColor {
    RGBAColor(red, green, blue, opacity)
}

fn cannot_draw(error: impl std::fmt::Display) -> io::Error {
    io::Error::other(error.to_string())
}
