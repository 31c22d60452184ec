//! Clients choose their own names, and a terminal must only show them.

/// With a mark in place of each character that a terminal would act on.
pub(super) fn plain(text: &str) -> String {
    text.replace(is_obeyed, "\u{fffd}")
}

/// One line of JSON with the same meaning, in which those characters are escaped.
pub(super) fn escaped(json: &str) -> String {
    json.chars().map(|c| if is_obeyed(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

/// Control characters, line and paragraph separators, and Unicode's `Bidi_Control`, which reorders what follows.
fn is_obeyed(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
