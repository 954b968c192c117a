//! Any tool's SARIF 2.1.0.

use crate::Outcome;
use anyhow::{Context, Result, ensure};
use coretrace_finding::{Confidence, Finding, Note, Place, Severity};
use coretrace_report::RuleInfo;
use serde_json::Value;
use serde_json::value::RawValue;
use std::collections::HashMap;

/// Results are parsed one at a time: as one tree, they would take forty times the size of their text.
#[derive(serde::Deserialize)]
struct Log<'a> {
    #[serde(borrow)]
    runs: Vec<HashMap<String, &'a RawValue>>,
}

pub fn read(text: &str) -> Result<Outcome> {
    let log: Log = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    ensure!(!log.runs.is_empty(), "it has no runs");
    let mut outcome = Outcome::default();
    for mut run in log.runs {
        // An empty list means that nothing was found; no list, that nothing was looked for.
        let results = serde_json::from_str(run.remove("results").context("a run has no results")?.get())?;
        outcome.add(Run::new(&serde_json::to_value(run)?).read(results)?);
    }
    Ok(outcome)
}

fn items(list: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn index(value: &Value) -> usize {
    value.as_u64().map_or(usize::MAX, |index| index as usize)
}

struct Run<'a> {
    run: &'a Value,
    rules: HashMap<&'a str, &'a Value>,
}

impl<'a> Run<'a> {
    fn new(run: &'a Value) -> Self {
        let components = items(&run["tool"]["extensions"]).chain([&run["tool"]["driver"]]);
        let rules = components.flat_map(|component| items(&component["rules"]));
        Self { run, rules: rules.map(|rule| (text(&rule["id"]), rule)).collect() }
    }

    fn read(&self, results: Vec<&RawValue>) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        outcome.run.version = text(&self.run["tool"]["driver"]["version"]).to_owned();
        outcome.run.rules = self.rules.values().map(|rule| describe(rule)).collect();
        for result in results {
            let result: &Value = &serde_json::from_str(result.get())?;
            let fails =
                !["pass", "notApplicable"].contains(&text(&result["kind"])) && result["baselineState"] != "absent";
            let accepted = |suppression: &Value| ["", "accepted"].contains(&text(&suppression["status"]));
            if fails && !items(&result["suppressions"]).any(accepted) {
                outcome.run.findings.push(self.finding(result)?);
            }
        }
        for failed in items(&self.run["invocations"]).filter(|invocation| invocation["executionSuccessful"] == false) {
            let said = items(&failed["toolExecutionNotifications"]).map(|note| text(&note["message"]["text"]));
            outcome
                .failures
                .push(["it says that it did not finish"].into_iter().chain(said).collect::<Vec<_>>().join("\n"));
        }
        Ok(outcome)
    }

    fn finding(&self, result: &Value) -> Result<Finding> {
        ensure!(result["message"].is_object(), "a result has no message");
        let listed = &self.run["tool"]["driver"]["rules"][index(&result["ruleIndex"])]["id"];
        let id =
            [&result["ruleId"], &result["rule"]["id"], listed].into_iter().find_map(Value::as_str).unwrap_or("unnamed");
        let rule = self.rules.get(id).copied().unwrap_or(&Value::Null);
        let unranked = result["kind"].as_str().filter(|&kind| kind != "fail").map(|_| Severity::Info);
        let place = self.place(&result["locations"][0])?;
        let flow = items(&result["codeFlows"][0]["threadFlows"][0]["locations"]);
        let steps = flow.chain(items(&result["stacks"][0]["frames"]).rev()).map(|step| self.note(&step["location"]));
        let mut trace = steps.collect::<Result<Vec<_>>>()?;
        trace.pop_if(|last| (&last.place.file, last.place.line) == (&place.file, place.line));
        Ok(Finding {
            place,
            rule: id.to_owned(),
            severity: level(&result["level"]).or(unranked).unwrap_or_else(|| describe(rule).severity),
            confidence: match text(&result["properties"]["confidence"]).to_ascii_lowercase().as_str() {
                "high" => Confidence::High,
                "low" => Confidence::Low,
                _ => Confidence::Medium,
            },
            cwe: cwe(result).or_else(|| cwe(rule)),
            message: message(&result["message"], rule),
            subject: String::new(),
            related: items(&result["relatedLocations"]).map(|related| self.note(related)).collect::<Result<_>>()?,
            trace,
            exit: None,
            fix: None,
        })
    }

    fn note(&self, location: &Value) -> Result<Note> {
        Ok(Note { place: self.place(location)?, message: message(&location["message"], &Value::Null) })
    }

    fn place(&self, location: &Value) -> Result<Place> {
        let physical = &location["physicalLocation"];
        let given = &physical["artifactLocation"];
        let listed = &self.run["artifacts"][index(&given["index"])]["location"];
        let number = |key| match &physical["region"][key] {
            Value::Null => Ok(0),
            value => value.as_u64().and_then(|n| n.try_into().ok()).with_context(|| format!("{key} is {value}")),
        };
        Ok(Place {
            file: self.path(if given["uri"].is_string() { given } else { listed }, 0),
            line: number("startLine")?,
            column: number("startColumn")?,
            function: text(&location["logicalLocations"][0]["fullyQualifiedName"]).to_owned(),
        })
    }

    /// A base that the log does not define is the current folder. Bases may form a cycle.
    fn path(&self, artifact: &Value, depth: usize) -> String {
        let uri = text(&artifact["uri"]);
        let path =
            ["file://localhost", "file://", "file:"].iter().find_map(|scheme| uri.strip_prefix(scheme)).unwrap_or(uri);
        // Several tools write plain paths, in which a percent sign is only that.
        let plain = path.contains('%') && std::path::Path::new(path).exists();
        let path = if plain { path.into() } else { percent_encoding::percent_decode_str(path).decode_utf8_lossy() };
        let base = &self.run["originalUriBaseIds"][text(&artifact["uriBaseId"])];
        if base.is_null() || depth > 8 {
            return path.into_owned();
        }
        std::path::Path::new(&self.path(base, depth + 1)).join(&*path).to_string_lossy().into_owned()
    }
}

fn describe(rule: &Value) -> RuleInfo {
    RuleInfo {
        id: text(&rule["id"]).to_owned(),
        title: text(&rule["shortDescription"]["text"]).to_owned(),
        explanation: rule["fullDescription"]["text"].as_str().unwrap_or(text(&rule["help"]["text"])).to_owned(),
        help_uri: Some(text(&rule["helpUri"])).filter(|uri| uri.starts_with("http")).unwrap_or_default().to_owned(),
        cwe: cwe(rule),
        severity: level(&rule["defaultConfiguration"]["level"]).unwrap_or(Severity::Warning),
    }
}

fn level(level: &Value) -> Option<Severity> {
    match level.as_str()? {
        "error" => Some(Severity::Error),
        "note" | "none" => Some(Severity::Info),
        _ => Some(Severity::Warning),
    }
}

/// The weakness of a result or a rule: from its properties, its taxa or its tags.
fn cwe(of: &Value) -> Option<u32> {
    let number = |name: &str| {
        let name = name.to_ascii_lowercase();
        name.rsplit_once("cwe-")?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    };
    let related = items(&of["relationships"]).filter(|relation| relation["kinds"][0] != "incomparable");
    let mut taxa = items(&of["taxa"]).chain(related.map(|relation| &relation["target"]));
    let stated = &of["properties"]["cwe"];
    let names = [stated].into_iter().chain(items(stated)).chain(items(&of["properties"]["tags"]));
    let bare = |taxon: &Value| {
        text(&taxon["id"]).parse().ok().filter(|_| text(&taxon["toolComponent"]["name"]).eq_ignore_ascii_case("cwe"))
    };
    let direct = stated.as_u64().and_then(|cwe| cwe.try_into().ok());
    direct
        .or_else(|| names.map(text).find_map(number))
        .or_else(|| taxa.find_map(|t| number(text(&t["id"])).or(bare(t))))
}

/// Fills the placeholders, and keeps only the text of links to related locations.
fn message(message: &Value, rule: &Value) -> String {
    let template = message["text"].as_str().unwrap_or(text(&rule["messageStrings"][text(&message["id"])]["text"]));
    let mut filled = template.to_owned();
    for (position, argument) in items(&message["arguments"]).enumerate() {
        filled = filled.replace(&format!("{{{position}}}"), text(argument));
    }
    let (mut plain, mut rest) = (String::new(), filled.as_str());
    while let Some((before, after)) = rest.split_once("](") {
        let target = after.split_once(')').filter(|(id, _)| id.parse::<u32>().is_ok());
        let opening = before.rmatch_indices('[').find(|&(at, _)| !before[..at].ends_with('\\'));
        match target.zip(opening) {
            Some(((_, after), (at, _))) => {
                plain.extend([&before[..at], &before[at + 1..]]);
                rest = after;
            }
            None => {
                plain.extend([before, "]("]);
                rest = after;
            }
        }
    }
    (plain + rest).replace("{{", "{").replace("}}", "}").replace("\\[", "[").replace("\\]", "]")
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn follows_indices_bases_and_templates() {
        let log = json!({"runs": [{
            "tool": {"driver": {"rules": [{
                "id": "R1",
                "messageStrings": {"m": {"text": "{0} is [set\\[1\\]](1) in {{}}"}},
                "defaultConfiguration": {"level": "error"},
                "properties": {"tags": ["security", "external/cwe/cwe-078"]},
            }]}},
            "originalUriBaseIds": {"SRC": {"uri": "src/", "uriBaseId": "TOP"}, "TOP": {"uri": "file:///my%20top/"}},
            "artifacts": [{"location": {"uri": "a.c", "uriBaseId": "SRC"}}],
            "results": [
                {"ruleIndex": 0, "message": {"id": "m", "arguments": ["x"]},
                 "locations": [{"physicalLocation": {"artifactLocation": {"index": 0}, "region": {"startLine": 3}}}]},
                {"ruleId": "R1", "kind": "pass", "message": {"text": "fine"}},
                {"ruleId": "R1", "suppressions": [{"kind": "inSource"}], "message": {"text": "accepted"}},
            ],
        }]});
        let findings = read(&log.to_string()).unwrap().run.findings;
        let [found] = &findings[..] else { panic!("{findings:?}") };
        assert_eq!((found.place.file.as_str(), found.place.line), ("/my top/src/a.c", 3));
        assert_eq!(
            (found.message.as_str(), found.severity, found.cwe),
            ("x is set[1] in {}", Severity::Error, Some(78))
        );
    }

    #[test]
    fn a_log_that_says_nothing_is_not_a_clean_one() {
        for log in ["", "{}", "[]", r#"{"runs": []}"#, r#"{"runs": [{}]}"#, r#"{"runs": [{"results": [7]}]}"#] {
            assert!(read(log).is_err(), "{log}");
        }
        let failed = r#"{"runs": [{"results": [], "invocations": [{"executionSuccessful": false}]}]}"#;
        assert_eq!(read(failed).unwrap().failures.len(), 1);
    }
}
