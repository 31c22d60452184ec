//! The patterns of `{ like = "large-*" }`.

use smol_str::SmolStr;

/// Text in which `*` stands for any run of characters, even none. It must match a whole value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Wildcard {
    /// The text around the stars, so one piece more than there are stars.
    pieces: Vec<SmolStr>,
}

impl Wildcard {
    pub(crate) fn new(pattern: &str) -> Self {
        Self::respelled(pattern, str::to_owned)
    }

    /// With the text around the stars in another spelling. A star which that brings is an ordinary character.
    pub(crate) fn respelled(pattern: &str, respell: impl Fn(&str) -> String) -> Self {
        Self { pieces: pattern.split('*').map(|piece| respell(piece).into()).collect() }
    }

    /// Takes time in proportion to the value's length. The first place where a piece fits leaves the most room for
    /// those after it, so there is never a reason to go back.
    pub(crate) fn matches(&self, value: &str) -> bool {
        let [first, middle @ .., last] = &self.pieces[..] else { return self.pieces[0] == value };
        let inside = value.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str()));
        middle.iter().fold(inside, |rest, piece| Some(rest?.split_once(piece.as_str())?.1)).is_some()
    }

    pub(crate) fn text(&self) -> String {
        self.pieces.join("*")
    }
}
