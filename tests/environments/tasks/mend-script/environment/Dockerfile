FROM localhost/germline-shell
WORKDIR /app
COPY add.sh .
