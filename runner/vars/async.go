package vars

// SetJobSecrets records the values of the secret arguments of the async job with jobID.
func (s *Store) SetJobSecrets(jobID string, secrets []string) { s.jobSecrets.Store(jobID, secrets) }

// GetJobSecrets returns what SetJobSecrets has recorded for jobID, which the caller must not change.
func (s *Store) GetJobSecrets(jobID string) []string {
	recorded, _ := s.jobSecrets.Load(jobID)
	secrets, _ := recorded.([]string)
	return secrets
}
