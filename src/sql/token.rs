//! The tokens of SQL text, as far as finding a clause needs to tell them apart.

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    /// In bytes of UTF-8.
    pub start: usize,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// A keyword, or a name without quotes, in lower case.
    Word(String),
    Quoted(String),
    Symbol(char),
    Other,
}

impl Token {
    /// Whether it is one of these words and symbols, which spaces separate.
    pub fn is(&self, choices: &str) -> bool {
        choices.split(' ').any(|choice| match &self.kind {
            Kind::Word(word) => word == choice,
            Kind::Symbol(symbol) => choice.chars().eq([*symbol]),
            Kind::Quoted(_) | Kind::Other => false,
        })
    }

    pub fn name(&self) -> Option<&str> {
        match &self.kind {
            Kind::Word(name) | Kind::Quoted(name) => Some(name),
            Kind::Symbol(_) | Kind::Other => None,
        }
    }
}
