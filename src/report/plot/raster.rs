//! plotters' bitmap backend with our own text. Its rasteriser drops the glyphs' side bearings,
//! which spaces letters unevenly.

use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, Glyph, ScaleFont, point};
use plotters::prelude::BitMapBackend;
use plotters_backend::text_anchor::{HPos, VPos};
use plotters_backend::{
    BackendColor, BackendCoord as Pixel, BackendStyle, BackendTextStyle, DrawingBackend,
    DrawingErrorKind,
};

use super::draw::FONT_SCALE;

static FONT: LazyLock<FontRef<'static>> = LazyLock::new(|| {
    FontRef::try_from_slice(include_bytes!("font/DejaVuSans.ttf")).expect("a valid font")
});

/// The glyphs of `text` along a baseline from the origin, and where they end.
fn lay_out(text: &str, size: f64) -> (Vec<Glyph>, f32) {
    let em = FONT.units_per_em().unwrap_or(1.0);
    let font = FONT.as_scaled(size as f32 * FONT.height_unscaled() / em);
    let (mut glyphs, mut end) = (Vec::<Glyph>::new(), 0.0);
    for mut glyph in text.chars().map(|character| font.scaled_glyph(character)) {
        end += glyphs.last().map_or(0.0, |previous| font.kern(previous.id, glyph.id));
        glyph.position = point(end, 0.0);
        end += font.h_advance(glyph.id);
        glyphs.push(glyph);
    }
    (glyphs, end)
}

pub(super) fn text_width(text: &str, size: f64) -> f64 {
    lay_out(text, size).1.into()
}

pub(super) struct Raster<'a>(pub(super) BitMapBackend<'a>);

type Fault = <BitMapBackend<'static> as DrawingBackend>::ErrorType;
type Drawn = Result<(), DrawingErrorKind<Fault>>;

impl DrawingBackend for Raster<'_> {
    type ErrorType = Fault;

    fn get_size(&self) -> (u32, u32) {
        self.0.get_size()
    }

    fn ensure_prepared(&mut self) -> Drawn {
        self.0.ensure_prepared()
    }

    fn present(&mut self) -> Drawn {
        self.0.present()
    }

    fn draw_pixel(&mut self, at: Pixel, color: BackendColor) -> Drawn {
        self.0.draw_pixel(at, color)
    }

    fn draw_rect<S: BackendStyle>(&mut self, a: Pixel, b: Pixel, style: &S, fill: bool) -> Drawn {
        self.0.draw_rect(a, b, style, fill)
    }

    /// With round joints. plotters draws a long spike at a sharp corner, which would pass for data.
    fn draw_path<S: BackendStyle, I: IntoIterator<Item = Pixel>>(
        &mut self,
        path: I,
        style: &S,
    ) -> Drawn {
        let path = Vec::from_iter(path);
        for (index, &[from, to]) in path.array_windows().enumerate() {
            self.0.draw_line(from, to, style)?;
            if index > 0 {
                self.0.draw_circle(from, style.stroke_width() / 2, style, true)?;
            }
        }
        Ok(())
    }

    /// Anchors the text as the SVG backend does.
    fn draw_text<S: BackendTextStyle>(&mut self, text: &str, style: &S, at: Pixel) -> Drawn {
        let size = style.size() / FONT_SCALE;
        let (glyphs, width) = lay_out(text, size);
        let left = match style.anchor().h_pos {
            HPos::Left => 0.0,
            HPos::Center => -width / 2.0,
            HPos::Right => -width,
        };
        let baseline = match style.anchor().v_pos {
            VPos::Top => 0.76,
            VPos::Center => 0.33,
            VPos::Bottom => -0.27,
        } * size as f32;
        let mut drawn = Ok(());
        for glyph in glyphs.into_iter().filter_map(|glyph| FONT.outline_glyph(glyph)) {
            let corner = glyph.px_bounds().min + point(left.round(), baseline.round());
            glyph.draw(|x, y, coverage| {
                let (x, y) = (corner.x as i32 + x as i32, corner.y as i32 + y as i32);
                let (x, y) = style.transform().transform(x, y);
                let color = BackendColor { alpha: coverage.into(), ..style.color() };
                if let Err(error) = self.0.draw_pixel((at.0 + x, at.1 + y), color) {
                    drawn = Err(error);
                }
            });
        }
        drawn
    }
}
