//! The tokens of SQL text, as far as finding a clause needs to tell them apart.

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    /// The offset of the token in the text, in bytes of UTF-8.
    pub start: usize,
    pub kind: TokenKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TokenKind {
    /// A keyword, or a name without quotes, in lower case.
    Word(String),
    Quoted(String),
    Symbol(char),
    Other,
}

impl Token {
    /// Whether the token is one of these words and symbols, which spaces separate: `token.is("order limit )")`.
    pub fn is(&self, choices: &str) -> bool {
        choices.split(' ').any(|choice| match &self.kind {
            TokenKind::Word(word) => word == choice,
            TokenKind::Symbol(symbol) => choice.chars().eq([*symbol]),
            TokenKind::Quoted(_) | TokenKind::Other => false,
        })
    }

    pub fn name(&self) -> Option<&str> {
        match &self.kind {
            TokenKind::Word(name) | TokenKind::Quoted(name) => Some(name),
            TokenKind::Symbol(_) | TokenKind::Other => None,
        }
    }
}
