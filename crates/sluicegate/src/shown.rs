//! A user's text in a message.

/// The most characters of a line or a value that a message repeats.
const MAX_SHOWN: usize = 100;
/// A word this long may be a credential.
const SECRET_LENGTH: usize = 24;

/// A user's text as a message may repeat it: short, on one line, and without any word that may be a credential.
pub(crate) fn shown(text: &str) -> String {
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let mut safe = String::new();
    for piece in text.split_inclusive(|c| !in_word(c)) {
        let word = piece.trim_end_matches(|c| !in_word(c));
        let is_words = word.bytes().all(|b| !b.is_ascii_digit()) && word.split(['_', '-']).all(|part| part.len() < 16);
        safe.push_str(if word.len() >= SECRET_LENGTH && !is_words { "…" } else { word });
        safe.extend(piece[word.len()..].chars().map(|c| if c.is_control() { ' ' } else { c }));
        if safe.len() > MAX_SHOWN {
            safe.truncate(safe.floor_char_boundary(MAX_SHOWN));
            safe.push('…');
            break;
        }
    }
    safe
}
