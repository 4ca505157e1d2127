#!/bin/sh
# nginx's limit_req: 5 a minute for each address, in a bucket of 5. With the argument `delay`, it has no `nodelay`.
set -eu

folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
trap exit TERM
[ "${1:-}" = delay ] && nodelay= || nodelay=nodelay
cat >"$folder/nginx.conf" <<END
daemon off;
worker_processes 2;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path .;
    fastcgi_temp_path .;
    proxy_temp_path .;
    scgi_temp_path .;
    uwsgi_temp_path .;
    limit_req_zone \$binary_remote_addr zone=login:10m rate=5r/m;
    limit_req_log_level info;
    server {
        listen 127.0.0.1:$PORT;
        # A \`return\` would answer before the limit is looked at.
        location /login {
            limit_req zone=login burst=4 $nodelay;
            empty_gif;
        }
    }
}
END
PATH=$PATH:/usr/sbin nginx -p "$folder" -c nginx.conf -e stderr
