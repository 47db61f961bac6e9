module github.com/weirlimit/weir

go 1.26.0

require github.com/felixge/httpsnoop v1.1.0
