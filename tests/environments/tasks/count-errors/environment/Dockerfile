FROM localhost/germline-shell
WORKDIR /app
COPY service.txt service.log
