//! The cases of `Error::Unrecordable`.

/// Why recording a key would corrupt a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum KeyFault {
    #[error("the source has it more than once")]
    Repeated,
    #[error("its updated_at is NULL")]
    Undated,
    #[error("it has more than one open version")]
    SeveralOpen,
    #[error("its last version starts or ends too late for another to follow now")]
    TooEarly,
}

impl KeyFault {
    pub(super) fn sqlstate(self) -> &'static str {
        match self {
            Self::Repeated | Self::SeveralOpen => "23505",
            Self::Undated => "23502",
            Self::TooEarly => "23P01",
        }
    }

    pub(super) fn hint(self) -> &'static str {
        match self {
            Self::Repeated | Self::Undated => {
                "Correct the source, or leave such rows out with a query. The next run records all that is pending."
            }
            Self::SeveralOpen => "Close or delete all of its open versions but one.",
            Self::TooEarly => "Correct that version's interval, then run it again.",
        }
    }
}
