//! Draws a canvas with plotters, on any of its backends.

use plotters::coord::Shift;
use plotters::element::DashedPathElement;
use plotters::prelude::{Color as _, *};
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::chart::Mark;
use super::raster::text_width;
use super::{Axis, Canvas, Chart, Color, Series};

/// plotters takes whole coordinates, so it draws this many times larger.
pub(super) const FINENESS: f64 = 4.0;
/// plotters divides a font's size by this.
pub(super) const FONT_SCALE: f64 = 1.24;
pub(super) const TEXT_SIZE: f64 = 12.0;
const MARGIN: f64 = 14.0;
const LINE_HEIGHT: f64 = 20.0;
/// The room above the data, and below it for the x axis.
const TRIM: [f64; 2] = [8.0, 44.0];
const MOST_LEGEND_ENTRIES: usize = 32;

type Pixel = (i32, i32);
type Area<B> = DrawingArea<B, Shift>;
type Drawn<B> = Result<(), DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;

fn px(length: f64) -> i32 {
    (length * FINENESS).round() as i32
}

/// Verdana has nearly the widths of the built-in font.
fn font(size: f64, color: Color) -> TextStyle<'static> {
    ("DejaVu Sans, Verdana, sans-serif", size * FINENESS * FONT_SCALE).into_font().color(&color)
}

/// `text`, with an ellipsis for its middle if it is too wide, and without what XML cannot hold.
pub(super) fn fitted(text: &str, size: f64, width: f64) -> String {
    let is_unwritable = |it: char| it.is_control() || matches!(it, '\u{fffe}' | '\u{ffff}');
    let text = text.replace(is_unwritable, " ");
    if text_width(&text, size) <= width {
        return text;
    }
    let all: Vec<char> = text.chars().collect();
    let ends = |kept| all[..kept].iter().chain(&['…']).chain(&all[all.len() - kept..]).collect();
    let shorter = (0..all.len() / 2).map(ends);
    shorter.take_while(|it: &String| text_width(it, size) <= width).last().unwrap_or_default()
}

impl Canvas {
    /// In plotters' pixels.
    pub(super) fn size(&self) -> (u32, u32) {
        let width = self.0.iter().map(|chart| chart.width).fold(1.0, f64::max);
        let height: f64 = self.0.iter().map(|chart| chart.top() + chart.framed_height()).sum();
        (px(width.ceil()) as u32, px((height + MARGIN / 2.0).ceil()) as u32)
    }

    pub(super) fn paint<B: DrawingBackend>(&self, backend: B) -> Drawn<B> {
        let mut rest = backend.into_drawing_area();
        rest.fill(&WHITE)?;
        for chart in &self.0 {
            chart.paint_heading(&rest)?;
            let below = rest.split_vertically(px(chart.top())).1;
            let frame;
            (frame, rest) = below.split_vertically(px(chart.framed_height()));
            let (data, key) = frame.split_horizontally(px(chart.width - chart.key_width()));
            chart.paint_data(&data)?;
            chart.key.iter().try_for_each(|chart| chart.paint_data(&key))?;
        }
        rest.present()
    }
}

impl Chart {
    fn tick_text(&self, axis: &Axis, value: f64) -> String {
        fitted(&axis.tick_text(value), TEXT_SIZE, if self.is_narrow { 90.0 } else { 230.0 })
    }

    /// To the left and the right of the axes.
    fn margins(&self) -> (f64, f64) {
        if self.is_narrow { (3.0, 20.0) } else { (MARGIN, 2.0 * MARGIN) }
    }

    /// Each named series, with its text and the place of its sample. They wrap like words.
    fn legend(&self) -> Vec<(&Series, String, (f64, f64))> {
        let is_named =
            |it: &&Series| !matches!(it.mark, Mark::Text | Mark::Label) && !it.name.is_empty();
        let (named, margin) = (self.series.iter().filter(is_named), self.margins().0);
        let (mut x, mut y) = (margin, self.title_height() + LINE_HEIGHT / 2.0);
        let entries = named.take(MOST_LEGEND_ENTRIES).map(|series| {
            let text = fitted(&series.name, TEXT_SIZE, self.width - 2.0 * margin - 24.0);
            let length = 24.0 + text_width(&text, TEXT_SIZE);
            if x > margin && x + length > self.width - margin {
                (x, y) = (margin, y + LINE_HEIGHT);
            }
            let place = (x, y);
            x += length + 16.0;
            (series, text, place)
        });
        entries.collect()
    }

    fn title_height(&self) -> f64 {
        MARGIN / 2.0 + if self.title.is_empty() { 0.0 } else { LINE_HEIGHT + 4.0 }
    }

    /// The height of the title and the legend.
    fn top(&self) -> f64 {
        self.legend().last().map_or(self.title_height(), |entry| entry.2.1 + LINE_HEIGHT / 2.0)
    }

    fn framed_height(&self) -> f64 {
        self.height + if self.has_axes { TRIM[0] + TRIM[1] } else { 0.0 }
    }

    fn key_width(&self) -> f64 {
        self.key.as_ref().map_or(0.0, |key| key.width)
    }

    fn most_y_ticks(&self) -> usize {
        ((self.height / if self.y.is_named() { 14.0 } else { 30.0 }) as usize).max(3)
    }

    /// The room for the y axis. Charts line up unless a tick's text is very wide.
    pub(super) fn y_axis_width(&self) -> f64 {
        let width = |tick| text_width(&self.tick_text(&self.y, tick), TEXT_SIZE);
        let ticks = self.y.ticks(self.most_y_ticks()).into_iter();
        if self.is_narrow {
            let title = if self.y.title().is_empty() { 0.0 } else { LINE_HEIGHT };
            return self.margins().0 + title + 10.0 + ticks.map(width).fold(4.0, f64::max);
        }
        MARGIN + LINE_HEIGHT + 8.0 + ticks.map(width).fold(46.0, f64::max)
    }

    pub(super) fn data_width(&self) -> f64 {
        self.width - self.key_width() - self.y_axis_width() - self.margins().1
    }

    /// As many as fit side by side.
    fn most_x_ticks(&self) -> usize {
        let room = self.data_width();
        let fit = |&most: &usize| {
            self.x.ticks(most).array_windows().all(|pair: &[f64; 2]| {
                let widths = pair.map(|tick| text_width(&self.tick_text(&self.x, tick), TEXT_SIZE));
                let apart = (self.x.share(pair[1]) - self.x.share(pair[0])).abs() * room;
                apart >= widths[0].midpoint(widths[1]) + 12.0
            })
        };
        (2..=if self.x.is_named() { 32 } else { 11 }).rev().find(fit).unwrap_or(1)
    }

    fn paint_heading<B: DrawingBackend>(&self, area: &Area<B>) -> Drawn<B> {
        let write = |text: &str, size, (x, y)| {
            let style = font(size, Color::INK).pos(Pos::new(HPos::Left, VPos::Center));
            area.draw_text(text, &style, (px(x), px(y)))
        };
        let title = fitted(&self.title, 15.0, self.width - 2.0 * MARGIN);
        write(&title, 15.0, (MARGIN, (MARGIN + LINE_HEIGHT) / 2.0))?;
        self.legend().into_iter().try_for_each(|(series, text, (x, y))| {
            let at = |right: f64, down: f64| (px(x + right), px(y + down));
            match series.mark {
                Mark::Boxes => series.paint_line(area, &[at(4.0, -6.0), at(18.0, 6.0)])?,
                Mark::Area => series.paint_line(
                    area,
                    &[at(4.0, -6.0), at(18.0, -6.0), at(18.0, 6.0), at(4.0, 6.0)],
                )?,
                _ => series.paint_line(area, &[at(0.0, 0.0), at(18.0, 0.0)])?,
            }
            series.paint_symbol(area, at(9.0, 0.0))?;
            write(&text, TEXT_SIZE, (x + 24.0, y))
        })
    }

    fn paint_data<B: DrawingBackend>(&self, area: &Area<B>) -> Drawn<B> {
        let mut builder = ChartBuilder::on(area);
        if self.has_axes {
            let (left, right) = self.margins();
            builder.margin_top(px(TRIM[0])).margin_left(px(left)).margin_right(px(right));
            builder.x_label_area_size(px(TRIM[1]));
            builder.y_label_area_size(px(self.y_axis_width() - left));
        }
        let mut chart = builder.build_cartesian_2d(self.x.clone(), self.y.clone())?;
        let formats =
            [&self.x, &self.y].map(|axis| move |value: &f64| self.tick_text(axis, *value));
        let mut mesh = chart.configure_mesh();
        if !self.x.has_grid {
            mesh.disable_x_mesh();
        }
        if !self.y.has_grid {
            mesh.disable_y_mesh();
        }
        mesh.x_labels(self.most_x_ticks())
            .y_labels(self.most_y_ticks())
            .max_light_lines(0)
            .bold_line_style(Color::FAINT.stroke_width(px(0.75) as u32))
            .axis_style(Color::INK.stroke_width(px(1.0) as u32))
            .set_all_tick_mark_size(px(4.0))
            .label_style(font(TEXT_SIZE, Color::INK))
            .axis_desc_style(font(13.0, Color::INK))
            .x_label_formatter(&formats[0])
            .y_label_formatter(&formats[1])
            .x_desc(fitted(&self.x.title(), 13.0, self.data_width()))
            .y_desc(fitted(&self.y.title(), 13.0, self.framed_height() + 10.0));
        if self.has_axes {
            mesh.draw()?;
        }
        let (left, top) = area.get_base_pixel();
        let pixel = |point| chart.backend_coord(point);
        for series in &self.series {
            for stretch in series.points.split(|it| !self.x.shows(it.0) || !self.y.shows(it.1)) {
                let pixels = stretch.iter().map(pixel).map(|(x, y)| (x - left, y - top));
                let pixels: Vec<Pixel> = pixels.collect();
                series.paint_line(area, &pixels)?;
                pixels.into_iter().try_for_each(|pixel| series.paint_symbol(area, pixel))?;
            }
        }
        Ok(())
    }
}

impl Series {
    fn paint(&self) -> Color {
        self.color.unwrap_or(Color::nth(self.look.unwrap_or(0)))
    }

    /// Draws what joins the points.
    fn paint_line<B: DrawingBackend>(&self, area: &Area<B>, pixels: &[Pixel]) -> Drawn<B> {
        let (mut path, color) = (pixels.to_vec(), self.paint());
        path.dedup();
        let pen = color.stroke_width(px(1.75 * self.scale).max(1) as u32);
        match self.mark {
            _ if path.len() < 2 => Ok(()),
            Mark::Line | Mark::LineAndPoints => area.draw(&PathElement::new(path, pen)),
            Mark::Dashed => area.draw(&DashedPathElement::new(path, px(6.0), px(4.0), pen)),
            Mark::Boxes => {
                let mut boxes = pixels.as_chunks().0.iter();
                boxes.try_for_each(|&corners| area.draw(&Rectangle::new(corners, color.filled())))
            }
            Mark::Area => area.draw(&Polygon::new(path, color.filled())),
            Mark::Points | Mark::Text | Mark::Label => Ok(()),
        }
    }

    /// Draws what stands at a point. Symbols keep series apart in grey print.
    fn paint_symbol<B: DrawingBackend>(&self, area: &Area<B>, at: Pixel) -> Drawn<B> {
        let (color, size) = (self.paint(), TEXT_SIZE * self.scale);
        let corners: &[(f64, f64)] = match (self.mark, self.look.unwrap_or(0) % 5) {
            (Mark::Line | Mark::Dashed | Mark::Boxes | Mark::Area, _) => return Ok(()),
            (mark @ (Mark::Text | Mark::Label), _) => {
                let side = if mark == Mark::Text { HPos::Center } else { HPos::Left };
                let style = font(size, color).pos(Pos::new(side, VPos::Center));
                return area.draw_text(&fitted(&self.name, size, Chart::WIDTH), &style, at);
            }
            (_, 0) => return area.draw(&Circle::new(at, px(3.2 * self.scale), color.filled())),
            (_, 1) => &[(-3.0, -3.0), (3.0, -3.0), (3.0, 3.0), (-3.0, 3.0)],
            (_, 2) => &[(0.0, -4.2), (4.0, 3.0), (-4.0, 3.0)],
            (_, 3) => &[(0.0, -4.2), (4.2, 0.0), (0.0, 4.2), (-4.2, 0.0)],
            _ => &[(0.0, 4.2), (4.0, -3.0), (-4.0, -3.0)],
        };
        let corner = |&(x, y): &(f64, f64)| (at.0 + px(x * self.scale), at.1 + px(y * self.scale));
        area.draw(&Polygon::new(corners.iter().map(corner).collect::<Vec<_>>(), color.filled()))
    }
}
