//! Telling a word that is only spelled another way from one that is mistyped.

/// The Jaro-Winkler similarity above which a word is taken for a slip of another.
const CLOSE: f64 = 0.85;

/// Whether two words differ only in letter case and separators, as `token-bucket` and `TokenBucket` do.
pub(crate) fn same(a: &str, b: &str) -> bool {
    letters(a).eq(letters(b))
}

/// The word that `typed` is most likely a slip of.
pub(crate) fn closest<'a>(typed: &str, words: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = letters(typed).take(64).collect();
    let scored = words.into_iter().map(|word| (strsim::jaro_winkler(&typed, &letters(word).collect::<String>()), word));
    scored.filter(|(score, _)| *score > CLOSE).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, word)| word)
}

/// A stricter [`closest`], for where `typed` may well be meant: `tennant` is a slip of `tenant`, but `tenant_name` is not.
pub(crate) fn slip_of<'a>(typed: &str, words: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = letters(typed).take(64).collect();
    let edits = |word: &str| strsim::osa_distance(&typed, &letters(word).collect::<String>());
    let near = words.into_iter().filter(|word| edits(word) <= (word.len() / 4).min(2));
    near.min_by_key(|word| edits(word))
}

/// What to write in place of `typed`, which is none of `words`.
pub(crate) fn advice(typed: &str, words: &[&str]) -> String {
    match closest(typed, words.iter().copied()) {
        Some(word) => format!("did you mean `{word}`?"),
        None => format!("write {}", any_of(words)),
    }
}

/// As in "`a`, `b` or `c`".
pub(super) fn any_of(words: &[&str]) -> String {
    joined(words.iter().map(|word| format!("`{word}`")), "or")
}

/// As in "a, b and c".
pub(crate) fn joined(words: impl IntoIterator<Item = impl ToString>, conjunction: &str) -> String {
    let words: Vec<String> = words.into_iter().map(|word| word.to_string()).collect();
    match words.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} {conjunction} {last}", rest.join(", ")),
        _ => words.concat(),
    }
}

pub(super) fn letters(word: &str) -> impl Iterator<Item = char> {
    word.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-')).map(|c| c.to_ascii_lowercase())
}
