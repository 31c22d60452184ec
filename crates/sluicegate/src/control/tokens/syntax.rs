//! What a file of tokens holds: lines of `NAME TOKEN` and `NAME read-only TOKEN`, or one token and nothing else.

use std::collections::HashMap;

use super::{MIN_TOKEN_CHARS, Token};

const FORMS: &str = "write `NAME TOKEN` or `NAME read-only TOKEN`";

/// An error names the line and quotes nothing of it, since any word may be a token.
pub(super) fn parse(bytes: &[u8]) -> Result<Vec<Token>, String> {
    if bytes.contains(&0) {
        return Err("it is not UTF-8 text; save it as UTF-8, not as UTF-16".into());
    }
    // A comment may be in any encoding. Anywhere else, what this replaces is refused below.
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
    let lines = (1..).zip(text.split(['\n', '\r']).map(words));
    let lines: Vec<(usize, _)> = lines.filter(|(_, words)| !words.is_empty()).collect();
    if lines.is_empty() {
        return Err(format!("it holds no token; {FORMS}"));
    }

    let (mut tokens, mut seen) = (Vec::new(), HashMap::new());
    for (number, words) in &lines {
        tokens.push(token(words, lines.len() == 1).map_err(|fault| format!("line {number}: {fault}"))?);
        if let Some(first) = seen.insert(words.last(), number) {
            return Err(format!("line {number}: it has the same token as line {first}; give each its own"));
        }
    }
    Ok(tokens)
}

/// Those before any comment. Files that were joined with `cat` have a byte order mark on later lines too.
fn words(line: &str) -> Vec<&str> {
    line.trim_start_matches('\u{feff}').split_whitespace().take_while(|word| !word.starts_with('#')).collect()
}

fn token(words: &[&str], is_alone: bool) -> Result<Token, &'static str> {
    check_separators(words)?;
    let (name, read_only, secret) = match *words {
        [secret] if is_alone => (None, false, secret),
        [_] => return Err("a file with several tokens needs a name before each; write `NAME TOKEN`"),
        [name, secret] if !is_mark(name) && !is_mark(secret) => (Some(name), false, secret),
        [name, mark, secret] if is_mark(mark) => (Some(name), true, secret),
        _ => return Err(FORMS),
    };
    if ['"', '\''].iter().any(|&quote| secret.starts_with(quote) && secret.ends_with(quote)) {
        return Err("write the token without quotes");
    }
    if name.is_some_and(looks_random) && !looks_random(secret) {
        return Err("the token seems to come first; write the name, and then the token");
    }
    if secret.contains('@') {
        return Err("the last word is like an email address, and a token in a file has no `@`; write the token last");
    }
    Token::new(name, read_only, secret)
}

/// A line in another format would otherwise be taken, whole, for a token that nobody sends.
fn check_separators(words: &[&str]) -> Result<(), &'static str> {
    // Base64 has `=` only at its end.
    if words.iter().any(|word| word.trim_end_matches('=').contains('=')) {
        return Err("it is like the setting of a variable; write the token alone or `NAME TOKEN`, with no `=` inside");
    }
    if words.last().is_some_and(|word| word.contains([',', ';', ':', '|'])) {
        return Err("put spaces between its words, as in `NAME TOKEN`; a token in a file has none of `,;:|`");
    }
    Ok(())
}

/// Whether a word is long, and is in hex or keeps turning between digits, small letters and capitals, as no name does.
fn looks_random(word: &str) -> bool {
    let is_turn = |pair: &&[u8]| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && (pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
                || pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
    };
    let is_hex = word.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    word.len() >= MIN_TOKEN_CHARS && (is_hex || 4 * word.as_bytes().windows(2).filter(is_turn).count() >= word.len())
}

/// Takes any spelling, so that none is taken for the name of a token with all rights.
fn is_mark(word: &str) -> bool {
    word.replace(['-', '_'], "").eq_ignore_ascii_case("readonly")
}
