//! The wording that the rules for outside input in commands and formats share.

use super::prelude::*;

pub fn draft(rule: &'static Rule, wanted: Sink, noun: &str, event: &Event, query: &Query) -> Option<Draft> {
    let &Event::Reaches { sink, operand, by, taint } = event else { return None };
    let name = query.expression(operand);
    let text = name.as_ref().map_or(format!("the {noun}"), |name| format!("the {noun} `{name}`"));
    let fault = if taint.is_some() { "holds outside input" } else { "is not a literal" };
    let draft = Draft::new(rule, format!("{text} given to `{}` {fault}", query.function(by))).subject(name);
    (sink == wanted).then(|| match taint {
        Some(entered) => draft.on(Grounds::Taint(entered)),
        None => draft.severity(Severity::Info),
    })
}
