//! Text that is cut to what one record of the log carries.

use core::fmt::{self, Write};

use uicom_plan::protocol::MAX_TEXT;

/// As much text as one record carries.
pub(crate) type Text = heapless::String<MAX_TEXT>;

/// Formats as much of `arguments` as one record carries.
pub(crate) fn text(arguments: fmt::Arguments) -> Text {
    struct Prefix(Text);

    impl Write for Prefix {
        fn write_str(&mut self, piece: &str) -> fmt::Result {
            match fill(&mut self.0, piece) {
                "" => Ok(()),
                _ => Err(fmt::Error),
            }
        }
    }

    let mut prefix = Prefix(Text::new());
    // An error only says that the rest was left out.
    let _ = prefix.write_fmt(arguments);
    prefix.0
}

/// Appends the whole characters of `piece` that fit, and gives the rest.
pub(crate) fn fill<'a>(text: &mut Text, piece: &'a str) -> &'a str {
    let (fits, rest) = piece.split_at(piece.floor_char_boundary(MAX_TEXT - text.len()));
    let _ = text.push_str(fits);
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_is_cut_between_characters() {
        let long = "é".repeat(MAX_TEXT);
        let cut = text(format_args!("x{long}y"));
        assert_eq!(cut.len(), MAX_TEXT - 1);
        assert!(cut.ends_with('é'));
    }
}
