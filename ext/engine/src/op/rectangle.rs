//! The `rows:`, `width:` and pitches of a memcpy or a memset.

use super::{Keyword, Setting, Settings, Type};
use crate::{Buffer, Result, StridedView, Strides};

pub(super) const fn keyword(name: &'static str, role: &'static str) -> Keyword {
    Keyword::new(name, Type::OptionalCount { max: i64::MAX as u64 }, role)
}

#[derive(Clone, Copy)]
pub(super) struct Rectangle {
    rows: usize,
    width: usize,
}

impl Rectangle {
    /// `None` for work on whole buffers.
    pub fn given_in(settings: &Settings) -> Result<Option<Self>> {
        match (settings.given("rows").count().ok(), settings.given("width").count().ok()) {
            (Some(rows), Some(width)) => Ok(Some(Self { rows, width })),
            (None, None) => Ok(None),
            _ => bail!(Argument, "a rectangle needs both rows: and width:"),
        }
    }

    pub fn settings(rectangle: Option<Self>) -> [(&'static str, Setting); 2] {
        let (rows, width) = rectangle.map(|it| (it.rows, it.width)).unzip();
        [("rows", Setting::count(rows)), ("width", Setting::count(width))]
    }

    /// The elements that it covers in `buffer`. `pitch` is that keyword's name and value.
    pub fn view(rectangle: Option<Self>, buffer: Buffer, (name, pitch): (&str, Option<usize>)) -> Result<StridedView> {
        let Some(Self { rows, width }) = rectangle else {
            return pitch.map_or(Ok(StridedView::whole(buffer)), |_| bail!(Argument, "{name}: needs rows: and width:"));
        };
        let pitch = pitch.unwrap_or(width);
        if pitch < width {
            bail!(Argument, "{name}: {pitch} is less than width: {width}, so the rows would overlap");
        }
        let strides = Strides::matrix(rows, width, pitch);
        let Some(view) = StridedView::new(buffer.clone(), strides) else {
            let needed = strides.span();
            bail!(Argument, "{rows} rows of {width} with {name}: {pitch} need {needed} elements, but that is {buffer}")
        };
        Ok(view)
    }
}
