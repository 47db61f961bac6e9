<?php

declare(strict_types=1);

/**
 * A client for weir's check listener, for PHP 8.1 or later. At the top of a script:
 *
 *     require 'Weir.php';
 *     (new Weir())->guard();
 *
 * A question has the fields of POST /v1/check, such as ['rule' => 'sms', 'key' => $phone].
 * Those that it leaves out are taken from the request that PHP is serving.
 */
final class Weir
{
    /** weir's limit on a question, less room for the status of a report. */
    private const MAX_QUESTION_BYTES = 65536 - 32;

    /**
     * @param string $address  the check listener, as host:port
     * @param float  $timeout  how many seconds one question may take in all
     * @param bool   $required whether to refuse with 503 while weir is away
     */
    public function __construct(
        private readonly string $address = '127.0.0.1:8081',
        private readonly float $timeout = 1.0,
        private readonly bool $required = false,
    ) {
    }

    /** Sets the rate limit headers and, if the request is refused, sends the refusal and exits. */
    public function guard(array $question = []): void
    {
        $decision = $this->check($question);
        foreach ($decision['headers'] as $name => $value) {
            $isList = in_array($name, ['RateLimit', 'RateLimit-Policy', 'Vary'], true);
            header("$name: $value", !$isList);
        }
        if (!$decision['allowed']) {
            http_response_code($decision['status']);
            exit($decision['body']);
        }
    }

    /**
     * Charges the request and returns the decision, without sending anything.
     *
     * @return array{allowed: bool, status: int, rule: string, remaining: int,
     *     retry_after: int, headers: array<string, string>, body: string, degraded: bool}
     * @throws RuntimeException if weir rejects the question or this caller
     */
    public function check(array $question = []): array
    {
        $json = self::encode($question);
        if (strlen($json) > self::MAX_QUESTION_BYTES) {
            // Serving it would let a client escape its limit by padding a header.
            return self::ownDecision(413, "The request is too large.\n");
        }
        $decision = json_decode($this->post('/v1/check', $json) ?? '', true);
        if (isset($decision['allowed'])) {
            return $decision;
        }
        error_log("weir at $this->address gave no decision");
        return $this->required
            ? self::ownDecision(503, "The limit cannot be checked right now. Try again shortly.\n")
            : self::ownDecision(200, '');
    }

    /**
     * Tells rules with count.status how the request was answered. Give the same question as before.
     * A report that weir does not take is logged, since the response must go out all the same.
     */
    public function report(int $status, array $question = []): void
    {
        try {
            $this->post('/v1/report', self::encode(['status' => $status] + $question)) ?? throw new RuntimeException('it is away');
        } catch (RuntimeException $e) {
            error_log("weir at $this->address took no report: {$e->getMessage()}");
        }
    }

    private static function ownDecision(int $status, string $body): array
    {
        $headers = $status === 200 ? [] : ['Content-Type' => 'text/plain; charset=utf-8', 'Cache-Control' => 'no-store'];
        $wait = $status === 503 ? 1 : 0;
        return [
            'allowed' => $status === 200, 'status' => $status, 'rule' => '', 'remaining' => -1, 'retry_after' => $wait,
            'headers' => $wait ? $headers + ['Retry-After' => "$wait"] : $headers, 'body' => $body, 'degraded' => $status !== 413,
        ];
    }

    private static function encode(array $question): string
    {
        $question += [
            'ip' => $_SERVER['REMOTE_ADDR'] ?? '',
            'method' => $_SERVER['REQUEST_METHOD'] ?? '',
            'host' => $_SERVER['HTTP_HOST'] ?? $_SERVER['SERVER_NAME'] ?? '',
            'path' => $_SERVER['REQUEST_URI'] ?? '',
            'headers' => self::requestHeaders(),
        ];
        $question['key'] = (string) ($question['key'] ?? '');
        $question['values'] = (object) array_map('strval', $question['values'] ?? []);
        $question['headers'] = (object) $question['headers'];
        return json_encode(
            $question,
            JSON_THROW_ON_ERROR | JSON_INVALID_UTF8_SUBSTITUTE | JSON_UNESCAPED_UNICODE | JSON_UNESCAPED_SLASHES,
        );
    }

    /** Returns the headers as the script itself sees them. */
    private static function requestHeaders(): array
    {
        $headers = [];
        foreach ($_SERVER as $name => $value) {
            if (preg_match('/^(?|HTTP_(.+)|(CONTENT_TYPE|CONTENT_LENGTH))$/', (string) $name, $found) && $value !== '') {
                $headers[strtr($found[1], '_', '-')] = $value;
            }
        }
        // Apache keeps the credentials out of $_SERVER.
        foreach (function_exists('getallheaders') ? getallheaders() : [] as $name => $value) {
            if (preg_match('/^(Proxy-)?Authorization$/i', (string) $name)) {
                $headers[strtoupper($name)] ??= $value;
            }
        }
        // A rewrite renames what SetEnvIf or RewriteRule has put back.
        if (!empty($_SERVER['REDIRECT_HTTP_AUTHORIZATION'])) {
            $headers['AUTHORIZATION'] ??= $_SERVER['REDIRECT_HTTP_AUTHORIZATION'];
        }
        return $headers;
    }

    /** Returns the body of weir's answer, or null if weir is away. */
    private function post(string $path, string $json): ?string
    {
        $response = $this->exchange(
            "POST $path HTTP/1.0\r\nHost: $this->address\r\nContent-Type: application/json\r\n"
            . 'Content-Length: ' . strlen($json) . "\r\n\r\n$json",
        );
        [$head, $body] = explode("\r\n\r\n", $response, 2) + ['', ''];
        $status = (int) substr($head, strlen('HTTP/1.0 '), 3);
        return match (intdiv($status, 100)) {
            2 => $body,
            4 => throw new RuntimeException("weir answered $status: " . trim($body)),
            default => null,
        };
    }

    /** Returns all that weir sends back, or nothing if it is not done in time. */
    private function exchange(string $request): string
    {
        $deadline = hrtime(true) + (int) ($this->timeout * 1e9);
        // A framework's error handler would turn a socket's warning into an exception.
        set_error_handler(static fn (): bool => true);
        try {
            $socket = stream_socket_client("tcp://$this->address", timeout: $this->timeout);
            if (!$socket || !self::setDeadline($socket, $deadline) || fwrite($socket, $request) !== strlen($request)) {
                return '';
            }
            for ($response = ''; !feof($socket); $response .= $chunk) {
                if (!self::setDeadline($socket, $deadline) || ($chunk = fread($socket, 65536)) === false) {
                    return '';
                }
            }
            return $response;
        } finally {
            restore_error_handler();
        }
    }

    /** @param resource $socket */
    private static function setDeadline($socket, int $deadline): bool
    {
        $micros = intdiv($deadline - hrtime(true), 1000);
        return $micros > 0 && stream_set_timeout($socket, intdiv($micros, 1_000_000), $micros % 1_000_000);
    }
}
