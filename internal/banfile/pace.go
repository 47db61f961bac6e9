package banfile

import "time"

// Earned bans are saved within shortestPause. While more keep coming the pause
// doubles, so that a flood does not become a stream of writes.
const (
	shortestPause = time.Second
	longestPause  = 30 * time.Second
	// bytesPerSecond bounds the average rate of writing, however large the file.
	bytesPerSecond = 1 << 20
)

func (s *Store) saveUntil(stop <-chan struct{}) {
	for pause := shortestPause; ; {
		select {
		case <-stop:
			s.saveIfStale()
			return
		case <-time.After(pause):
		}
		if size, tried := s.saveIfStale(); tried {
			pause = max(min(2*pause, longestPause), time.Duration(size/bytesPerSecond)*time.Second)
		} else {
			pause = shortestPause
		}
	}
}

// saveIfStale saves if the store or the file has changed, and returns the file's size.
func (s *Store) saveIfStale() (size int64, tried bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.unproven && s.BanVersion() == s.savedVersion && stampOf(s.path) == s.stamp {
		return 0, false
	}
	_ = s.note(s.underLock(func() {}))
	return s.stamp.size, true
}
