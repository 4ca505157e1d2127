//! Tables' names, and the ARNs that may stand for them.

use super::wire::REGION;

const MAX_ARN_BYTES: usize = 1024;

/// Whether a table or an index may have this name.
pub(super) fn is_valid_name(name: &str) -> bool {
    (3..=255).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

pub(super) fn of_table(name: &str) -> String {
    format!("arn:aws:dynamodb:{REGION}:000000000000:table/{name}")
}

/// The name in a table's ARN, or else the text as it is. The mock stands for every region and account.
pub(super) fn table_name(text: &str) -> &str {
    let named = || {
        let (owner, name) = text.strip_prefix("arn:")?.split_once(":table/")?;
        let [partition, "dynamodb", region, account] = Vec::from_iter(owner.splitn(5, ':'))[..] else {
            return None;
        };
        let is_account = account.len() == 12 && account.bytes().all(|byte| byte.is_ascii_digit());
        (partition.starts_with("aws") && !region.is_empty() && is_account && is_valid_name(name))
            .then_some(name)
    };
    (text.len() <= MAX_ARN_BYTES).then(named).flatten().unwrap_or(text)
}
