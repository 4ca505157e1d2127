//! An axum service with 5 requests for each address: behind `tower_governor` in 2 s, or behind our layer in a minute.

use std::error::Error;
use std::net::{Ipv4Addr, SocketAddr};
use std::{env, sync::Arc};

use axum::Router;
use axum::routing::get;
use ratetwin_limiter::tower::RateLimitLayer;
use ratetwin_limiter::{Failsafe, MemoryLimiter, Policy, Window};
use tower_governor::GovernorLayer;
use tower_governor::governor::GovernorConfigBuilder;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let app = Router::new().route("/login", get(async || "welcome\n"));
    let app = match env::args().nth(1).as_deref() {
        Some("tower_governor") => {
            let config = GovernorConfigBuilder::default().per_millisecond(400).burst_size(5).finish();
            app.layer(GovernorLayer::new(Arc::new(config.ok_or("the rate is zero")?)))
        }
        Some("ratetwin") => {
            let policy = Policy::new().with(Window::PerMin, 5);
            app.layer(RateLimitLayer::new("login", Failsafe::closed(MemoryLimiter::new()), policy))
        }
        _ => return Err("name the layer: tower_governor or ratetwin".into()),
    };
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, env::var("PORT")?.parse()?)).await?;
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}
