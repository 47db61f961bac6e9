<?php
header("X-Client: {$_SERVER['HTTP_X_REAL_IP']}");
readfile('php://input');
