package backup

func (k *Key) Text() string { return k.text }
