//! A service with a limit on each of two routes.
//!
//! `cargo run -p ratetwin-limiter --example axum --features axum [PORT]`

use std::error::Error;
use std::net::{Ipv4Addr, SocketAddr};

use axum::Router;
use axum::routing::{get, post};
use ratetwin_limiter::tower::RateLimitLayer;
use ratetwin_limiter::{Failsafe, MemoryLimiter, Policy, Window};
use tokio::net::TcpListener;

const LOGIN: Policy = Policy::new().with(Window::PerMin, 5).with(Window::PerDay, 50);
const SEARCH: Policy = Policy::new().with(Window::PerMin, 100);

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let port = std::env::args().nth(1).map_or(Ok(3000), |port| port.parse())?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    println!("try: curl -i -X POST http://{}/login", listener.local_addr()?);
    serve(listener).await
}

pub(crate) async fn serve(listener: TcpListener) -> Result<(), Box<dyn Error>> {
    // Each route has its own ceiling, so that a flood of searches leaves room for logins.
    let limiter = || MemoryLimiter::new().with_ceiling(64 << 20);
    let login = RateLimitLayer::new("login", Failsafe::closed(limiter()?), LOGIN);
    let search = RateLimitLayer::new("search", Failsafe::open(limiter()?), SEARCH);
    let app = Router::new()
        .route("/login", post(async || "welcome\n").route_layer(login))
        .route("/search", get(async || "nothing found\n").route_layer(search));
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}
