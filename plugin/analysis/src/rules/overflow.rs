//! The wording that the rules for arithmetic overflow share.

use super::prelude::*;
use crate::program::symbol;

pub fn draft(rule: &'static Rule, of_signed: bool, event: &Event, query: &Query) -> Option<Draft> {
    let &Event::Overflow { op, bits, signed, upwards, grounds } = event else { return None };
    let name = query.current_expression();
    let what = quoted(&name, &format!("this `{}`", symbol(op)));
    let kind = if signed { "a signed" } else { "an unsigned" };
    let message = format!("{what} {} the range of {kind} {bits}-bit integer", can(grounds, "leaves", "can leave"));
    let draft = Draft::new(rule, message).subject(name).cwe(if upwards { 190 } else { 191 });
    (signed == of_signed && !query.is_in_library()).then(|| draft.on(grounds))
}
