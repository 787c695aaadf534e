use crate::{accepted, refused};
use serde_json::Value;

#[test]
fn each_mistake_is_refused_and_its_repair_accepted() {
    for line in include_str!("../../../tests/conformance/cases/reject.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let mentions = case["mentions"].as_array().unwrap().iter().filter_map(Value::as_str);
        refused(case["graph"].as_str().unwrap(), &mentions.collect::<Vec<_>>());
        if let Some(repaired) = case["repaired"].as_str() {
            accepted(repaired);
        }
    }
}

/// A missing feature is reported after any other mistake, so these need no feature to run.
#[test]
fn an_optional_operation_is_checked_and_then_names_its_feature() {
    let families = [
        ("fft", cfg!(feature = "fft"), include_str!("../../../tests/conformance/cases/fft.jsonl")),
        (
            "linalg",
            cfg!(feature = "linalg"),
            include_str!("../../../tests/conformance/cases/linalg.jsonl"),
        ),
    ];
    for (feature, is_on, lines) in families {
        for line in lines.lines() {
            let case: Value = serde_json::from_str(line).unwrap();
            if let Some(mentions) = case["mentions"].as_array() {
                let mentions: Vec<_> = mentions.iter().filter_map(Value::as_str).collect();
                refused(case["graph"].as_str().unwrap(), &mentions);
            }
            let valid = case["repaired"].as_str().or(case["graph"].as_str()).unwrap();
            match is_on {
                true => accepted(valid),
                false => refused(valid, &[&format!("needs Shapewise's feature `{feature}`")]),
            }
        }
    }
}
