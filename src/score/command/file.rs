//! A file that a grader writes, and where the reply is in it.

/// Rendered in place of the reply, to find which text is the template's own.
pub const REPLY_STAND_IN: &str = "\u{1}";

pub struct File<'a> {
    pub path: &'a str,
    pub text: String,
    /// `None` if the file does not hold the reply.
    pub reply_end: Option<usize>,
}

impl<'a> File<'a> {
    /// `blank` is what the same template gives for [`REPLY_STAND_IN`].
    pub fn new(path: &'a str, text: String, blank: &str) -> Self {
        let from_the_end = text.bytes().rev().zip(blank.bytes().rev());
        let shared = from_the_end.take_while(|(ours, theirs)| ours == theirs).count();
        let reply_end = (text != blank).then(|| text.ceil_char_boundary(text.len() - shared));
        Self { path, text, reply_end }
    }

    pub fn is_python(&self) -> bool {
        let shebang = self.text.lines().next().filter(|line| line.starts_with("#!"));
        self.path.ends_with(".py") || shebang.is_some_and(|line| line.contains("python"))
    }

    /// The name by which Python imports it.
    pub fn module(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default().trim_end_matches(".py")
    }
}
