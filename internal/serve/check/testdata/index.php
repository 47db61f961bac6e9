<?php

// As frameworks do, turn every warning into an exception.
set_error_handler(static fn (int $level, string $message) => throw new ErrorException($message));

require getenv('WEIR_PHP');

$weir = match ($_GET['weir'] ?? '') {
    'down' => new Weir(getenv('WEIR_DOWN'), required: isset($_GET['required'])),
    'hung' => new Weir(getenv('WEIR_HUNG'), required: isset($_GET['required'])),
    default => new Weir(getenv('WEIR'), timeout: 60),
};
$question = isset($_GET['rule']) ? ['rule' => $_GET['rule'], 'key' => $_GET['key'] ?? null, 'values' => ['user' => 7], 'cost' => 2] : [];
try {
    $weir->guard($question);
} catch (RuntimeException $e) {
    http_response_code(500);
    exit($e->getMessage());
}
if (isset($_GET['fail'])) {
    $weir->report(401, $question);
    http_response_code(401);
}
echo 'application';
