//! The result of one call to the API.

/// What one read found. "Not there" and "could not tell" lead to different decisions.
#[derive(Clone, Debug, Default)]
pub enum Seen<T> {
    /// Nobody asked, because nothing needs it or the API cannot be reached.
    #[default]
    NotRead,
    Found(T),
    /// No object has this name. An empty list is `Found`.
    Absent,
    /// The cluster lacks the whole kind.
    KindNotServed,
    Forbidden(ApiError),
    Failed(ApiError),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub struct ApiError {
    /// Such as "list Infrastructure/cluster".
    pub action: String,
    pub cause: String,
    /// The HTTP status, if the server answered.
    pub code: Option<u16>,
}

impl ApiError {
    /// Whether the server rejected the request itself, so that repeating it will not help.
    pub fn is_refusal(&self) -> bool {
        matches!(self.code, Some(400 | 403 | 422))
    }
}

impl<T> Seen<T> {
    pub fn found(&self) -> Option<&T> {
        match self {
            Self::Found(value) => Some(value),
            _ => None,
        }
    }

    pub fn error(&self) -> Option<&ApiError> {
        match self {
            Self::Forbidden(error) | Self::Failed(error) => Some(error),
            _ => None,
        }
    }

    /// The object if there is one, or an error if the API would not say.
    pub fn known(&self) -> Result<Option<&T>, ApiError> {
        self.error().cloned().map_or(Ok(self.found()), Err)
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Seen<U> {
        self.and_then(|value| Seen::Found(change(value)))
    }

    pub fn and_then<U>(self, next: impl FnOnce(T) -> Seen<U>) -> Seen<U> {
        match self {
            Self::Found(value) => next(value),
            Self::NotRead => Seen::NotRead,
            Self::Absent => Seen::Absent,
            Self::KindNotServed => Seen::KindNotServed,
            Self::Forbidden(error) => Seen::Forbidden(error),
            Self::Failed(error) => Seen::Failed(error),
        }
    }
}

impl<T> Seen<Vec<T>> {
    /// The list, which is empty unless it was found.
    pub fn items(&self) -> &[T] {
        self.found().map_or(&[], Vec::as_slice)
    }

    pub fn first(self) -> Seen<T> {
        self.and_then(|items| items.into_iter().next().into())
    }
}

impl<T> From<Option<T>> for Seen<T> {
    fn from(object: Option<T>) -> Self {
        object.map_or(Self::Absent, Self::Found)
    }
}
