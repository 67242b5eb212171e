//! Charts within a page. Each is drawn twice, since one that shrinks to a phone cannot be read.

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{Markup, PreEscaped, html};

use super::draw::{FINENESS, TEXT_SIZE, fitted};
use super::raster::text_width;
use super::{Axis, Canvas, Chart, Series, file};

/// What a screen of 360 pixels leaves between its margins.
const NARROW_WIDTH: f64 = 336.0;
const NARROW_HEIGHT: f64 = 270.0;
/// A point takes about 100 bytes of SVG. Past this many, the densest charts become bitmaps.
const MOST_VECTOR_POINTS: usize = 10_000;
/// On a narrow chart, wider names stand above their bars.
const WIDEST_NAME: f64 = 90.0;

impl Canvas {
    /// A figure for each chart, with its title as a caption that can wrap. Only charts with axes can
    /// be made to suit phones.
    pub(crate) fn figures(
        self,
        suits_phones: bool,
        caption: fn(&str) -> String,
    ) -> impl ExactSizeIterator<Item = Markup> {
        let is_dense = self.0.iter().map(Chart::points).sum::<usize>() > MOST_VECTOR_POINTS;
        let share = MOST_VECTOR_POINTS / self.0.len().max(1);
        self.0.into_iter().map(move |mut chart| {
            let title = caption(&std::mem::take(&mut chart.title));
            let is_bitmap = is_dense && chart.points() > share;
            let label = if title.is_empty() { chart.y.title() } else { title.clone() };
            let mut canvas = chart.draw();
            let wide = canvas.image(&label, is_bitmap);
            let narrow =
                suits_phones.then(|| canvas.0.remove(0).narrowed().image(&label, is_bitmap));
            html! {
                figure.untitled[title.is_empty()] {
                    @if !title.is_empty() { figcaption { (title) } }
                    @match narrow {
                        Some(narrow) => { div.wide { (wide) } div.narrow { (narrow) } }
                        None => (wide),
                    }
                }
            }
        })
    }

    fn image(&self, label: &str, is_bitmap: bool) -> Markup {
        const IN_MEMORY: &str = "drawing into memory cannot fail";
        let size = self.size();
        let [width, height] = [size.0, size.1].map(|side| f64::from(side) / FINENESS);
        if is_bitmap {
            let mut png = Vec::new();
            file::png(self, &mut png).expect(IN_MEMORY);
            let source = format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png));
            return html! { img width=(width) height=(height) alt=(label) src=(source); };
        }
        // plotters escapes the text in its shapes.
        let shapes = file::svg_shapes(self).expect(IN_MEMORY);
        html! {
            svg width=(width) height=(height) viewBox={ "0 0 " (size.0) " " (size.1) }
                role="img" aria-label=(label) { (PreEscaped(shapes)) }
        }
    }
}

impl Chart {
    fn points(&self) -> usize {
        self.series.iter().map(|series| series.points.len()).sum()
    }

    /// Laid out for a phone, with its key below it.
    fn narrowed(mut self) -> Canvas {
        let key = self.key.take().map(|key| key.transposed().with_height(12.0).narrowed());
        (self.width, self.is_narrow) = (NARROW_WIDTH, true);
        if !self.y.is_named() {
            self.height = self.height.min(NARROW_HEIGHT);
        }
        let is_wide = |name: &String| text_width(name, TEXT_SIZE) > WIDEST_NAME;
        if key.is_none() && self.y.names().iter().any(is_wide) {
            self.put_names_above_bars();
        }
        let (x, pixels) = (&self.x, self.data_width());
        let overflows = |series: &Series| {
            let width = || text_width(&series.name, TEXT_SIZE * series.scale) + 2.0;
            series.room.is_some_and(|room| width() > (x.share(room) - x.share(0.0)) * pixels)
        };
        if self.series.iter().any(overflows) {
            self.series.retain(|series| series.room.is_none());
        }
        Canvas::stacked([self.draw()].into_iter().chain(key))
    }

    fn transposed(mut self) -> Self {
        let points = self.series.iter_mut().flat_map(|series| &mut series.points);
        points.for_each(|point| *point = (point.1, point.0));
        Self { x: self.y, y: self.x, ..self }
    }

    /// Doubles each row: its name takes the upper half, and its bar the lower.
    fn put_names_above_bars(&mut self) {
        let points = self.series.iter_mut().flat_map(|series| &mut series.points);
        points.for_each(|(_, y)| *y = y.round() + 0.2 + (*y - y.round()) * 0.45);
        let name = |name: &String| fitted(name, TEXT_SIZE, NARROW_WIDTH - 40.0);
        let names = (0..).map(f64::from).zip(self.y.names().iter().map(name));
        let labels =
            names.map(|(row, name)| Series::label(format!("\u{a0}{name}"), (0.0, row - 0.22)));
        self.series.extend(labels.map(|label| label.scaled(0.92)));
        let rows = self.y.names().len() as f64;
        self.y = Axis::named("", Vec::new()).exactly(-0.5, rows - 0.5).reversed();
        self.height *= 2.0;
    }
}
