//! Sorting the SDK's errors.
//!
//! An SDK error is described and then dropped, never kept as a source: it holds the raw reply, and
//! the service's message can quote the key.

use std::error::Error;
use std::iter::successors;

use aws_sdk_dynamodb::Error as Service;
use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_dynamodb::types::ThrottlingReason;

use super::{Failure, TableError};

pub(super) fn table_error<E>(error: SdkError<E>) -> TableError
where
    E: Error + Into<Service> + 'static,
{
    match error {
        SdkError::ServiceError(reply) => {
            let status = reply.raw().status().as_u16();
            service_error(status, &reply.into_err().into())
        }
        SdkError::ConstructionFailure(_) => TableError::new(Failure::Rejected, causes(&error)),
        SdkError::DispatchFailure(_) | SdkError::TimeoutError(_) => {
            TableError::new(Failure::Uncertain, causes(&error))
        }
        _ => TableError::new(Failure::Uncertain, "the reply could not be read"),
    }
}

fn service_error(status: u16, error: &Service) -> TableError {
    let throttle = match error {
        Service::ProvisionedThroughputExceededException(throttle) => Some(throttle.throttling_reasons()),
        Service::ThrottlingException(throttle) => Some(throttle.throttling_reasons()),
        Service::RequestLimitExceeded(throttle) => Some(throttle.throttling_reasons()),
        _ => None,
    };
    let reasons = || throttle.into_iter().flatten().filter_map(ThrottlingReason::reason);
    let failure = match error {
        _ if !(400..500).contains(&status) => Failure::Uncertain,
        _ if reasons().any(|why| why.ends_with("KeyRangeThroughputExceeded")) => Failure::KeyRangeThrottle,
        _ if throttle.is_some() => Failure::Throttle,
        Service::ResourceNotFoundException(_) => Failure::MissingTable,
        _ => Failure::Rejected,
    };
    let names = error.code().into_iter().chain(reasons());
    TableError::new(failure, names.fold(format!("HTTP {status}"), |text, name| text + ", " + name))
}

/// Why a request got no reply, such as a refused connection or missing credentials. Every partition
/// key holds a `#`, so a cause with one is left out, in case a custom transport quoted the request.
fn causes(error: &(dyn Error + 'static)) -> String {
    let causes = successors(Some(error), |&error| error.source()).map(ToString::to_string);
    causes.filter(|cause| !cause.contains('#')).collect::<Vec<_>>().join(": ")
}
