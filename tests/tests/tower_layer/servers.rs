//! Real servers on loopback. Each request comes on a connection of its own, and so from another port.

use std::convert::Infallible;
use std::net::SocketAddr;

use axum::http::{Request, Response};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tonic::body::Body;
use tonic::transport::{Channel, Server};
use tower::{ServiceBuilder, ServiceExt, service_fn};

use crate::support::{ONE_A_MINUTE, layer, serve};

#[allow(dead_code)]
#[path = "../../../limiter/examples/axum.rs"]
mod example;

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

async fn fetch(address: SocketAddr, line: &str) -> String {
    let (mut stream, mut response) = (TcpStream::connect(address).await.unwrap(), String::new());
    stream
        .write_all(format!("{line} HTTP/1.1\r\nhost: test\r\nconnection: close\r\n\r\n").as_bytes())
        .await
        .unwrap();
    stream.read_to_string(&mut response).await.unwrap();
    response
}

#[tokio::test]
async fn the_axum_example_limits_each_route_by_its_own_policy() {
    let (listener, address) = listen().await;
    tokio::spawn(async { example::serve(listener).await.unwrap() });
    let mut responses = vec![fetch(address, "POST /login").await];
    assert!(
        responses[0].contains("ratelimit: \"login/perMin\";r=4;t=") && responses[0].ends_with("welcome\n")
    );
    // It runs on the real clock, so a minute may end among these.
    while responses.len() <= 10 && responses.last().unwrap().starts_with("HTTP/1.1 200") {
        responses.push(fetch(address, "POST /login").await);
    }
    let refusal = responses.pop().unwrap();
    assert!(responses.len() >= 5 && responses.last().unwrap().contains(";r=0;"), "{responses:?}");
    assert!(refusal.starts_with("HTTP/1.1 429") && refusal.contains("retry-after: "), "{refusal}");
    assert!(
        refusal.contains("ratelimit-policy: \"login/perMin\";q=5;w=60, \"login/perDay\";q=50;w=86400\r\n")
    );
    assert!(fetch(address, "GET /search").await.contains("ratelimit: \"search\";r=99;"));
}

#[tokio::test]
async fn hyper_hands_the_layer_its_peer() {
    let ((listener, address), layer) = (listen().await, layer(ONE_A_MINUTE));
    tokio::spawn(async move {
        while let Ok((stream, peer)) = listener.accept().await {
            let with_peer = move |mut request: Request<Incoming>| {
                request.extensions_mut().insert(peer);
                request
            };
            let service = ServiceBuilder::new().map_request(with_peer).layer(&layer).service_fn(serve);
            let http = hyper::server::conn::http1::Builder::new();
            tokio::spawn(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service)));
        }
    });
    assert!(fetch(address, "GET /").await.starts_with("HTTP/1.1 200"));
    assert!(fetch(address, "GET /").await.starts_with("HTTP/1.1 429"));
}

#[tokio::test]
async fn a_grpc_client_of_tonic_is_told_that_its_quota_is_spent() {
    let (listener, address) = listen().await;
    let service =
        service_fn(|_| async { Ok::<Response<Body>, Infallible>(tonic::Status::ok("").into_http()) });
    let incoming = tonic::transport::server::TcpIncoming::from(listener);
    tokio::spawn(Server::builder().layer(layer(ONE_A_MINUTE)).serve_with_incoming(service, incoming));
    for code in [tonic::Code::Ok, tonic::Code::ResourceExhausted] {
        let channel = Channel::from_shared(format!("http://{address}")).unwrap().connect().await.unwrap();
        let call = Request::post("/test.Service/Call").header("content-type", "application/grpc");
        let response = channel.oneshot(call.body(Body::empty()).unwrap()).await.unwrap();
        assert_eq!(tonic::Status::from_header_map(response.headers()).unwrap().code(), code);
        assert_eq!(response.headers()["ratelimit"], "\"api\";r=0;t=18");
    }
}
