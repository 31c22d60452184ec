//! Answers: `{"Ok": ...}`, or `{"Err": ...}` with what the wrapper needs to throw a `SluicegateError`.

use serde::Serialize;
use sluicegate::ErrorKind;
use sluicegate::http::Rejection;

#[derive(Serialize)]
pub(crate) struct Failure {
    code: &'static str,
    message: String,
    status: u16,
}

impl Failure {
    pub(crate) fn input(message: impl ToString) -> Self {
        Self { code: "SLUICEGATE_INPUT", message: message.to_string(), status: 400 }
    }

    /// The same fault, as that of an option.
    pub(crate) fn at_set_up(self) -> Self {
        Self { code: "SLUICEGATE_POLICY", status: 500, ..self }
    }

    pub(crate) fn store(message: impl ToString) -> Self {
        Self { code: "SLUICEGATE_STORE", message: message.to_string(), status: 503 }
    }

    pub(crate) fn internal(message: impl ToString) -> Self {
        Self { code: "SLUICEGATE_INTERNAL", message: message.to_string(), status: 500 }
    }
}

impl From<sluicegate::Error> for Failure {
    fn from(error: sluicegate::Error) -> Self {
        match error.kind() {
            ErrorKind::Policy => Self::input(error).at_set_up(),
            ErrorKind::Store => Self::store(error),
            _ => Self::input(error),
        }
    }
}

impl From<Rejection> for Failure {
    fn from(rejection: Rejection) -> Self {
        Self { status: rejection.status().as_u16(), ..Self::input(rejection) }
    }
}

/// Leaves out the line and column, which are those of a text that the caller never saw.
impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        let place = format!(" at line {} column {}", error.line(), error.column());
        Self::input(error.to_string().trim_end_matches(&place))
    }
}

pub(crate) fn encode<T: Serialize>(answer: Result<T, Failure>) -> String {
    serde_json::to_string(&answer).expect("an answer is plain data whose keys are text")
}
