//! The file that `--plot` names.

use std::io::{self, Write};
use std::path::PathBuf;

use plotters::prelude::{BitMapBackend, SVGBackend};

use super::Canvas;
use super::draw::FINENESS;
use super::raster::Raster;
use crate::base::files;
use crate::{Error, Result};

/// A path that ends in `.svg` or `.png`. As the type of a flag, it refuses others before any work.
#[derive(Clone, Debug)]
pub(crate) struct PlotFile {
    path: PathBuf,
    is_svg: bool,
}

impl PlotFile {
    pub(crate) fn new(path: PathBuf) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if extension != "svg" && extension != "png" {
            return Err(Error::refused("the name of a picture must end in .svg or .png"));
        }
        if let Some(folder) = path.parent().filter(|&folder| folder != "" && !folder.is_dir()) {
            return Err(Error::refused(format!("there is no folder {}", folder.display())));
        }
        Ok(Self { path, is_svg: extension == "svg" })
    }

    pub(crate) fn write(&self, canvas: &Canvas) -> Result<()> {
        let render = if self.is_svg { svg } else { png };
        files::write_file(&self.path, |out| render(canvas, out))
    }
}

/// What stands between `<svg>` and `</svg>`, in plotters' fine pixels.
pub(super) fn svg_shapes(canvas: &Canvas) -> io::Result<String> {
    let mut text = String::new();
    canvas.paint(SVGBackend::with_string(&mut text, canvas.size())).map_err(io::Error::other)?;
    let inside = text.split_once('>').and_then(|(_, rest)| rest.rsplit_once("</svg>"));
    Ok(inside.unwrap_or_default().0.to_owned())
}

fn svg(canvas: &Canvas, out: &mut dyn Write) -> io::Result<()> {
    let (fine_width, fine_height) = canvas.size();
    let [width, height] = [fine_width, fine_height].map(|side| f64::from(side) / FINENESS);
    write!(out, r#"<svg width="{width}" height="{height}" "#)?;
    writeln!(
        out,
        r#"viewBox="0 0 {fine_width} {fine_height}" xmlns="http://www.w3.org/2000/svg">"#
    )?;
    // Smoothed edges would show as seams between the cells of a grid.
    writeln!(
        out,
        "<style>rect {{ shape-rendering: crispEdges }}</style>{}</svg>",
        svg_shapes(canvas)?
    )
}

/// Drawn at twice its final size and then halved, which smooths every edge.
pub(super) fn png(canvas: &Canvas, out: &mut dyn Write) -> io::Result<()> {
    let (width, height) = canvas.size();
    let row = 3 * width as usize;
    let mut fine = vec![0; row * height as usize];
    let backend = Raster(BitMapBackend::with_buffer(&mut fine, (width, height)));
    canvas.paint(backend).map_err(io::Error::other)?;
    let halved = fine.chunks_exact(2 * row).flat_map(|rows| {
        (0..row / 2).map(move |byte| {
            let first = byte / 3 * 6 + byte % 3;
            let four = [0, 3, row, row + 3].map(|offset| u16::from(rows[first + offset]));
            ((four.iter().sum::<u16>() + 2) / 4) as u8
        })
    });
    let mut encoder = png::Encoder::new(out, width / 2, height / 2);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Default);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&halved.collect::<Vec<_>>())?;
    Ok(writer.finish()?)
}
