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
