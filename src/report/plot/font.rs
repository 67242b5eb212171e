//! The vendored font: how wide a text is, and which pixels it covers.

use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, Glyph, PxScaleFont, ScaleFont, point};

/// What an SVG asks its viewer for. Verdana has nearly the same widths.
pub(super) const FAMILY: &str = "DejaVu Sans, Verdana, sans-serif";

static FONT: LazyLock<FontRef<'static>> = LazyLock::new(|| {
    FontRef::try_from_slice(include_bytes!("font/DejaVuSans.ttf")).expect("a valid font")
});

fn at_size(size: f64) -> PxScaleFont<&'static FontRef<'static>> {
    let font = &*FONT;
    font.as_scaled(size as f32 * font.height_unscaled() / font.units_per_em().unwrap_or(1.0))
}

/// The glyphs of `text` along a baseline from the origin, and where they end.
fn lay_out(text: &str, size: f64) -> (Vec<Glyph>, f32) {
    let font = at_size(size);
    let (mut glyphs, mut end) = (Vec::<Glyph>::new(), 0.0);
    for mut glyph in text.chars().map(|character| font.scaled_glyph(character)) {
        end += glyphs.last().map_or(0.0, |previous| font.kern(previous.id, glyph.id));
        glyph.position = point(end, 0.0);
        end += font.h_advance(glyph.id);
        glyphs.push(glyph);
    }
    (glyphs, end)
}

pub(super) fn width(text: &str, size: f64) -> f64 {
    lay_out(text, size).1.into()
}

/// Calls `cover` with each pixel of `text`, from the start of its baseline, and its coverage.
/// plotters' own rasteriser drops the glyphs' side bearings, which spaces letters unevenly.
pub(super) fn rasterise(text: &str, size: f64, mut cover: impl FnMut(i32, i32, f64)) {
    for glyph in lay_out(text, size).0.into_iter().filter_map(|glyph| FONT.outline_glyph(glyph)) {
        let corner = glyph.px_bounds().min;
        glyph.draw(|x, y, coverage| {
            cover(corner.x as i32 + x as i32, corner.y as i32 + y as i32, coverage.into());
        });
    }
}
