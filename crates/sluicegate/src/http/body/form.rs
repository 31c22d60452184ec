//! Reading a field of a URL-encoded form, under each name that a framework would take for it.

use smol_str::SmolStr;

use crate::http::doubt::Doubt;
use crate::http::json::folded;

/// The name of a field, such that `user[email]`, `user.email` and `User_Email` are one. Frameworks nest by brackets or
/// by dots, some ignore letter case, and PHP reads a dot or a space as `_`.
pub(super) struct FieldName(Vec<char>);

impl FieldName {
    pub(super) fn new(keys: &[SmolStr]) -> Self {
        Self(letters(&keys.join(".")).map(plain).collect())
    }

    /// It is an error if the name makes a list or an object of the field, as `email[]` does.
    pub(super) fn matches(&self, name: &str) -> Result<bool, Doubt> {
        let mut letters = letters(name);
        let starts_alike = self.0.iter().all(|wanted| letters.next().map(plain) == Some(*wanted));
        match letters.next() {
            Some('[') if starts_alike => Err(Doubt::Unreadable),
            next => Ok(starts_alike && next.is_none()),
        }
    }
}

/// PHP ends a name at a NUL.
fn letters(name: &str) -> impl Iterator<Item = char> {
    folded(name.trim_start_matches([' ', '['])).take_while(|letter| *letter != '\0').filter(|letter| *letter != ']')
}

fn plain(letter: char) -> char {
    if matches!(letter, '[' | '.' | ' ') { '_' } else { letter }
}

/// Every value that the field has, whether or not `;` separates fields, as it does for older parsers.
pub(super) fn values(form: &[u8], name: &FieldName) -> Result<Vec<String>, Doubt> {
    let at_semicolons = form.split(|&byte| byte == b';').filter(|piece| piece.len() < form.len());
    let mut values = Vec::new();
    for (own, value) in at_semicolons.chain([form]).flat_map(form_urlencoded::parse) {
        if name.matches(&own)? {
            values.push(value.into_owned());
        }
    }
    Ok(values)
}

/// Whether its names could be a form's, and are not the start of broken JSON, XML or binary data.
pub(super) fn is_form(body: &[u8]) -> bool {
    let is_foreign = |letter: char| matches!(letter, '{' | '<' | char::REPLACEMENT_CHARACTER) || letter.is_control();
    form_urlencoded::parse(body).all(|(name, _)| !name.contains(is_foreign))
}
