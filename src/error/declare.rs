//! The macro that turns the entries of `list.rs` into the enum `Error`.

/// Declares `Error` with one variant for each entry, and the two methods that look an entry up.
macro_rules! declare_errors {
    ($(
        $(#[$doc:meta])*
        $variant:ident $(($value:ident: $value_type:ty))? $({ $($field:ident: $field_type:ty),+ })? => {
            sqlstate: $sqlstate:expr,
            message: $message:literal,
            $(hint: $hint:expr,)?
        }
    )*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum Error {
            $($(#[$doc])* $variant $(($value_type))? $({ $($field: $field_type),+ })?,)*
            /// An error that PostgreSQL raised, or one of the others after a part of its report was changed.
            Postgres(Box<Report>),
        }

        impl Error {
            #[allow(unused_variables, reason = "few codes depend on the fields")]
            pub fn sqlstate(&self) -> &str {
                match self {
                    $(Self::$variant $(($value))? $({ $($field),+ })? => $sqlstate,)*
                    Self::Postgres(report) => &report.sqlstate,
                }
            }

            pub(super) fn describe(&self) -> Report {
                match self {
                    $(Self::$variant $(($value))? $({ $($field),+ })? => Report {
                        sqlstate: $sqlstate.to_string(),
                        message: format!($message),
                        $(hint: Some($hint.to_string()),)?
                        ..Report::default()
                    },)*
                    Self::Postgres(report) => Report::clone(report),
                }
            }
        }
    };
}

pub(super) use declare_errors;
